//! Both checkpoints as matrices. A stack of experts or layers is a sheet for each, and a vector is a sheet of one
//! column.

use std::collections::HashSet;

use super::names::Name;
use crate::checkpoint::{Checkpoint, Matrix, Weight};
use logitdiff_files::Result;
use logitdiff_files::names::natural_key;

/// A tensor whose last axes are shorter than this is a convolution's, and no stack of matrices.
const NARROWEST_STACKED: usize = 8;

pub struct Sheet {
    /// Its tensor's index in the checkpoint, and that tensor's name.
    pub weight: usize,
    pub tensor: String,
    pub place_in_stack: Option<usize>,
    pub name: Name,
    pub matrix: Matrix,
}

pub struct Sides {
    pub reference: Vec<Sheet>,
    pub candidate: Vec<Sheet>,
    pub head_size: Option<usize>,
    pub heads_in_a_group: usize,
}

impl Sheet {
    pub fn is_vector(&self) -> bool {
        self.matrix.columns == 1
    }

    pub fn is_square(&self) -> bool {
        self.matrix.rows == self.matrix.columns
    }

    pub fn size(&self) -> usize {
        self.matrix.rows * self.matrix.columns
    }

    /// How many rows or columns it has.
    pub fn lines(&self, are_columns: bool) -> usize {
        if are_columns {
            self.matrix.columns
        } else {
            self.matrix.rows
        }
    }

    /// How long each is.
    pub fn width(&self, are_columns: bool) -> usize {
        self.lines(!are_columns)
    }
}

impl Sides {
    pub fn new(reference: &Checkpoint, candidate: &Checkpoint) -> Result<Self> {
        let settings = [&reference.settings, &candidate.settings];
        Ok(Self {
            reference: sheets(reference, candidate)?,
            candidate: sheets(candidate, reference)?,
            head_size: settings.iter().find_map(|settings| settings.head_size()),
            heads_in_a_group: settings
                .iter()
                .find_map(|settings| settings.heads_in_a_group())
                .unwrap_or(1),
        })
    }
}

fn squeezed(weight: &Weight) -> Vec<usize> {
    weight.shape.iter().copied().filter(|&length| length > 1).collect()
}

fn sheets(own: &Checkpoint, other: &Checkpoint) -> Result<Vec<Sheet>> {
    let others: HashSet<Vec<usize>> = other.weights.iter().map(squeezed).collect();
    let other_has = |rows, columns| others.contains(&vec![rows, columns]) || others.contains(&vec![columns, rows]);
    let mut sheets = Vec::new();
    for (index, weight) in own.weights.iter().enumerate() {
        let count: usize = weight.shape.iter().product();
        let (rows, columns) = match squeezed(weight)[..] {
            // A quantised row cannot be stood on end.
            [] | [_] if weight.is_quantised() => (
                count / weight.shape.last().unwrap_or(&1),
                *weight.shape.last().unwrap_or(&1),
            ),
            [] | [_] => (count, 1),
            [_, rows, columns] if other_has(rows, columns) => (rows, columns),
            // Flax keeps the heads on an axis of their own.
            [rows, heads, size] if other_has(rows, heads * size) => (rows, heads * size),
            [heads, size, columns] if other_has(heads * size, columns) => (heads * size, columns),
            [_, .., rows, columns] if rows.min(columns) >= NARROWEST_STACKED => (rows, columns),
            [rows, ..] => (rows, count / rows),
        };
        let stacked = count / (rows * columns);
        for place in 0..stacked {
            let place_in_stack = (stacked > 1).then_some(place);
            let name = Name::of(&weight.name, place_in_stack);
            let matrix = weight.matrix(place, rows, columns)?;
            sheets.push(Sheet {
                weight: index,
                tensor: weight.name.clone(),
                place_in_stack,
                name,
                matrix,
            });
        }
    }
    sheets.sort_by_cached_key(|sheet| natural_key(&sheet.tensor));
    Ok(sheets)
}
