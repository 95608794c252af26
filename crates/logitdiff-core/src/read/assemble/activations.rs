//! Tensors from inside a model, under any name and of any shape, cut into each sequence's rows.

use std::sync::Arc;

use super::inputs::Inputs;
use logitdiff_files::Result;
use logitdiff_files::tensor::{DenseRows, Dtype, Tensor};

/// The tensors of a batch that were computed on the way to its scores.
#[derive(Default)]
pub struct States<'a> {
    /// `layers.N` and the like, which must have a row for each position.
    pub own: Vec<(&'a str, Tensor)>,
    pub named: Vec<(&'a str, Tensor)>,
}

/// What an activation's axes are held against.
pub struct Grid<'a> {
    pub batch: usize,
    /// How many columns the scores' tokens have, with their padding.
    pub length: usize,
    /// The tokens or the mask of an encoder that feeds the scored decoder.
    pub encoder: Option<&'a Inputs>,
}

/// One sequence's columns of the grid.
pub struct Columns<'a> {
    pub sequence: usize,
    /// Those that are not padding.
    pub kept: &'a [usize],
    /// Whether the scores have a row for each of them.
    pub are_all_scored: bool,
}

/// The sequence's part of an activation without its padding, or None if no axis counts the sequences.
pub fn of_sequence(name: &str, tensor: &Tensor, grid: &Grid, columns: &Columns) -> Result<Option<Arc<dyn DenseRows>>> {
    let Some(part) = without_batch_axis(tensor, grid, columns.sequence) else {
        return Ok(None);
    };
    let axis_of = |length: usize| {
        part.shape()[..part.shape().len() - 1]
            .iter()
            .position(|&size| size == length)
    };
    let own_axis = axis_of(grid.length).filter(|_| grid.encoder.is_none() || !name.contains("encoder"));
    let encoder_axis = grid
        .encoder
        .and_then(|encoder| Some((axis_of(encoder.length)?, encoder)));
    let rows = match (own_axis, encoder_axis) {
        (Some(axis), _) => along(&part, axis, columns.kept, columns.are_all_scored),
        (None, Some((axis, encoder))) => along(&part, axis, &encoder.kept(columns.sequence), false),
        (None, None) => along(&part, 0, &Vec::from_iter(0..part.shape()[0]), false),
    };
    rows.map(Some)
}

/// It has at least two axes.
fn without_batch_axis(tensor: &Tensor, grid: &Grid, sequence: usize) -> Option<Tensor> {
    let part = match *tensor.shape() {
        [batch, ..] if batch == grid.batch => tensor.select(sequence),
        [rows, _] if rows == grid.batch * grid.length => tensor.clone().split_first_axis(grid.batch).select(sequence),
        [_, batch, _, ..] if batch == grid.batch => tensor.clone().swap_axes(0, 1).select(sequence),
        _ if grid.batch == 1 => tensor.clone(),
        _ => return None,
    };
    Some(if part.shape().len() == 1 {
        part.with_axis(0)
    } else {
        part
    })
}

/// A row for each of the `picked` indices of `axis`, which holds the values of all other axes.
pub fn along(tensor: &Tensor, axis: usize, picked: &[usize], follows_positions: bool) -> Result<Arc<dyn DenseRows>> {
    let last = tensor.shape().len() - 1;
    let others = (0..last).filter(|&other| other != axis);
    let order: Vec<usize> = others.chain([axis, last]).collect();
    let mut matrices = vec![tensor.clone().permuted(&order).expect("every axis is named once")];
    while matrices[0].shape().len() > 2 {
        matrices = matrices
            .iter()
            .flat_map(|stack| (0..stack.shape()[0]).map(|index| stack.select(index)))
            .collect();
    }
    let parts = matrices
        .into_iter()
        .map(|matrix| matrix.rows(picked.iter().copied()))
        .collect::<Result<_>>()?;
    Ok(Arc::new(SideBySide {
        parts,
        follows_positions,
    }))
}

/// Matrices of one shape, whose rows are joined.
struct SideBySide {
    parts: Vec<Arc<dyn DenseRows>>,
    follows_positions: bool,
}

impl DenseRows for SideBySide {
    fn rows(&self) -> usize {
        self.parts[0].rows()
    }

    fn width(&self) -> usize {
        self.parts.len() * self.parts[0].width()
    }

    fn dtype(&self) -> Dtype {
        self.parts[0].dtype()
    }

    fn follows_positions(&self) -> bool {
        self.follows_positions
    }

    fn read<'a>(&'a self, row: usize, buffer: &'a mut Vec<f32>) -> Result<&'a [f32]> {
        buffer.clear();
        let mut part_buffer = Vec::new();
        for part in &self.parts {
            buffer.extend_from_slice(part.read(row, &mut part_buffer)?);
        }
        Ok(buffer)
    }
}
