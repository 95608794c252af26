//! Both checkpoints as matrices. A stack of experts or layers is a sheet for each, and a vector is a sheet of one
//! column.

use std::collections::HashSet;

use super::names::Name;
use super::roles::{Identity, Naming, without_prefixes};
use crate::checkpoint::{Checkpoint, Matrix, Weight};
use crate::settings::Sizes;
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
    /// None unless its name is one of transformers' or GGUF's.
    pub identity: Option<Identity>,
    /// Whether its name stands for the transpose of `matrix`.
    pub is_flipped: bool,
    pub matrix: Matrix,
}

pub struct Sides {
    pub reference: Vec<Sheet>,
    pub candidate: Vec<Sheet>,
    /// The reference's, if it has settings.
    pub sizes: Sizes,
}

impl Sheet {
    pub fn is_vector(&self) -> bool {
        self.matrix.columns == 1
    }

    pub fn is_square(&self) -> bool {
        self.matrix.rows == self.matrix.columns
    }

    pub fn shape(&self) -> [usize; 2] {
        [self.matrix.rows, self.matrix.columns]
    }

    pub fn size(&self) -> usize {
        self.matrix.rows * self.matrix.columns
    }

    /// How many rows or columns it has.
    pub fn lines(&self, are_columns: bool) -> usize {
        self.shape()[usize::from(are_columns)]
    }

    /// How long each is.
    pub fn width(&self, are_columns: bool) -> usize {
        self.lines(!are_columns)
    }
}

impl Sides {
    pub fn new(reference: &Checkpoint, candidate: &Checkpoint) -> Result<Self> {
        Ok(Self {
            reference: sheets(reference, candidate)?,
            candidate: sheets(candidate, reference)?,
            sizes: reference
                .settings
                .sizes()
                .or(candidate.settings.sizes())
                .unwrap_or_default(),
        })
    }

    /// Where the first key and the first value may start among so many lines that are fused head by head.
    pub fn starts_of_heads(&self, lines: usize) -> Vec<usize> {
        let Some(head) = self.sizes.head else {
            return Vec::new();
        };
        (0..lines)
            .step_by(head)
            .take(2 + self.sizes.heads_in_a_group.unwrap_or(1))
            .collect()
    }
}

pub fn naming_of(own: &Checkpoint, other: &Checkpoint) -> Naming {
    let is_wrapped = |weight: &Weight| without_prefixes(&weight.name) != weight.name;
    if own.settings.is_gguf() {
        if own.settings.is_unknown_conversion(&other.settings) {
            Naming::Own
        } else {
            Naming::Gguf
        }
    } else if own.settings.kind_of_model().is_some() || own.weights.iter().any(is_wrapped) {
        Naming::Transformers
    } else {
        Naming::Own
    }
}

fn squeezed(weight: &Weight) -> Vec<usize> {
    weight.shape.iter().copied().filter(|&length| length > 1).collect()
}

fn sheets(own: &Checkpoint, other: &Checkpoint) -> Result<Vec<Sheet>> {
    let naming = naming_of(own, other);
    let other_shapes: HashSet<Vec<usize>> = other.weights.iter().map(squeezed).collect();
    let mut sheets = Vec::new();
    for (index, weight) in own.weights.iter().enumerate() {
        let identity = Identity::of(&weight.name, naming);
        let (rows, columns) = sides_of_sheets(weight, identity, &other_shapes);
        let stacked = weight.shape.iter().product::<usize>() / (rows * columns);
        for place in 0..stacked {
            sheets.push(Sheet {
                weight: index,
                tensor: weight.name.clone(),
                place_in_stack: (stacked > 1).then_some(place),
                name: Name::of(&weight.name, &places_along_axes(weight, place, stacked)),
                identity,
                is_flipped: weight.is_flipped,
                matrix: weight.matrix(place, rows, columns)?,
            });
        }
    }
    sheets.sort_by_cached_key(|sheet| natural_key(&sheet.tensor));
    Ok(sheets)
}

/// The rows and columns of each sheet that a tensor is cut into.
fn sides_of_sheets(weight: &Weight, identity: Option<Identity>, other_shapes: &HashSet<Vec<usize>>) -> (usize, usize) {
    let count: usize = weight.shape.iter().product();
    if let Some((rows, columns)) = weight.fixed_sides() {
        return if rows == 1 { (columns, 1) } else { (rows, columns) };
    }
    match (identity, &weight.shape[..]) {
        (Some(known), _) if known.is_norm_weight() => return (count, 1),
        (Some(known), &[_, length]) if known.has_members() && known.is_bias => return (length, 1),
        (Some(known), &[_, rows, columns]) if known.has_members() => return (rows, columns),
        _ => {}
    }
    let other_has =
        |rows, columns| other_shapes.contains(&vec![rows, columns]) || other_shapes.contains(&vec![columns, rows]);
    match squeezed(weight)[..] {
        [] | [_] => (count, 1),
        [_, rows, columns] if other_has(rows, columns) => (rows, columns),
        // Flax keeps the heads on an axis of their own.
        [rows, heads, size] if other_has(rows, heads * size) => (rows, heads * size),
        [heads, size, columns] if other_has(heads * size, columns) => (heads * size, columns),
        [_, .., rows, columns] if rows.min(columns) >= NARROWEST_STACKED => (rows, columns),
        [rows, ..] => (rows, count / rows),
    }
}

/// A stack may have several axes, such as one of layers and one of experts.
fn places_along_axes(weight: &Weight, place: usize, stacked: usize) -> Vec<usize> {
    let (mut places, mut inner) = (Vec::new(), stacked);
    for length in squeezed(weight) {
        if inner > 1 {
            inner /= length;
            places.push(place / inner.max(1) % length);
        }
    }
    places
}
