//! A model's tensors as transformers would load them if they were not quantised, decoded a part at a time.
//!
//! With a candidate, they are the candidate's values under the reference's names and in its layout.

use std::collections::BTreeMap;
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use logitdiff_files::tensor::{Dtype, Element, Tensor};
use logitdiff_files::{Error, Result};

use super::checkpoint::{Checkpoint, Tile, Weight};
use super::measure::tiles_of;
use super::pairing::{Basis, Link, Sheet, Sides, pair};

const HEAD: &str = "lm_head.weight";

pub struct Decoded {
    sides: Sides,
    tensors: BTreeMap<String, Values>,
    has_own_head: bool,
}

enum Values {
    /// They need no decoding, and keep their type.
    Stored(Tensor),
    Sheets {
        shape: Vec<usize>,
        /// The reference's sheets in order, each with the links that give the candidate's values for it.
        sheets: Vec<(usize, Vec<Link>)>,
    },
}

impl Decoded {
    pub fn open(reference: &Path, candidate: Option<&Path>) -> Result<Self> {
        let open = |path: &Path| {
            let checkpoint = Checkpoint::open(path, &path.display().to_string())?;
            checkpoint.refuse_unreadable().map(|()| checkpoint)
        };
        let reference = open(reference)?;
        let (sides, pairs) = match candidate {
            Some(candidate) => {
                let pairing = pair(&reference, &open(candidate)?)?;
                (pairing.sides, pairing.pairs)
            }
            None => (Sides::new(&reference, &reference)?, Vec::new()),
        };
        let (mut links, mut of_own_head) = (vec![Vec::new(); sides.reference.len()], Vec::new());
        for pair in pairs {
            // A head that is rounded apart from the embeddings can no longer be tied to them.
            match pair.basis == Basis::TiedHead && !pair.link.sheets(&sides).0.name.is_head() {
                true => of_own_head.push(pair.link),
                false => links[pair.link.reference.sheet].push(pair.link),
            }
        }
        let mut sheets = vec![Vec::new(); reference.weights.len()];
        for (index, (sheet, links)) in sides.reference.iter().zip(links).enumerate() {
            sheets[sheet.weight].push((index, links));
        }

        let mut tensors = BTreeMap::new();
        for (name, tensor) in &reference.others {
            tensors.insert(name.clone(), Values::Stored(tensor.clone()));
        }
        for (weight, sheets) in reference.weights.iter().zip(sheets) {
            tensors.insert(weight.name.clone(), Values::of(weight, sheets));
        }
        if let Some(link) = of_own_head.first() {
            let (sheet, embeddings) = (link.reference.sheet, &reference.weights[link.sheets(&sides).0.weight]);
            tensors.insert(HEAD.to_owned(), Values::of(embeddings, vec![(sheet, of_own_head)]));
        }
        Ok(Self {
            has_own_head: candidate.is_some() && tensors.contains_key(HEAD),
            sides,
            tensors,
        })
    }

    /// Whether the head must not be tied to the embeddings, whatever the settings say.
    pub fn has_own_head(&self) -> bool {
        self.has_own_head
    }

    /// Each tensor's name, type and shape.
    pub fn tensors(&self) -> impl Iterator<Item = (&str, Element, &[usize])> {
        self.tensors.iter().map(|(name, values)| match values {
            Values::Stored(tensor) => (name.as_str(), tensor.element(), tensor.shape()),
            Values::Sheets { shape, .. } => (name.as_str(), Element::Float(Dtype::F32), &shape[..]),
        })
    }

    /// For each matrix that the candidate quantises, how many of its inputs share a scale when an engine rounds them. 0
    /// stands for a whole token's.
    pub fn activation_blocks(&self) -> BTreeMap<&str, usize> {
        let mut blocks = BTreeMap::new();
        for (name, values) in &self.tensors {
            if let Values::Sheets { sheets, .. } = values
                && let Some(link) = sheets.iter().find_map(|(_, links)| links.first())
                && let Some(quantiser) = link.sheets(&self.sides).1.matrix.quantiser()
            {
                blocks.insert(name.as_str(), quantiser.activation_block);
            }
        }
        blocks
    }

    /// The part of a tensor at these indices of its first axis. A tensor without axes comes whole.
    pub fn read(&self, name: &str, indices: Range<usize>) -> Result<Tensor> {
        let missing = || {
            Error::new(
                format!("{name} has no part {indices:?}"),
                "Please report this as a bug.",
            )
        };
        match self.tensors.get(name).ok_or_else(missing)? {
            Values::Stored(tensor) if tensor.shape().is_empty() => Ok(tensor.clone()),
            Values::Stored(tensor) => tensor.slice(indices.start, indices.len()).ok_or_else(missing),
            Values::Sheets { shape, sheets } => {
                let each: usize = shape.iter().skip(1).product();
                let values = self.values_at(sheets, indices.start * each..indices.end * each)?;
                let shape = [indices.len(), each];
                Tensor::from_native(name, Arc::new(values), Element::Float(Dtype::F32), &shape)
            }
        }
    }

    /// `wanted` counts through all the sheets' values in turn.
    fn values_at(&self, sheets: &[(usize, Vec<Link>)], wanted: Range<usize>) -> Result<Vec<f32>> {
        let mut parts = Vec::new();
        for (place, (sheet, links)) in sheets.iter().enumerate() {
            let sheet = &self.sides.reference[*sheet];
            let ([rows, columns], offset) = (sheet.shape(), place * sheet.size());
            let start = wanted.start.saturating_sub(offset);
            let end = wanted.end.saturating_sub(offset).min(sheet.size());
            if start >= end {
                continue;
            }
            let (mut values, first) = if sheet.is_flipped {
                (transposed(&self.rows_of(sheet, links, 0..rows)?, rows, columns), 0)
            } else {
                let rows = start / columns..end.div_ceil(columns);
                (self.rows_of(sheet, links, rows.clone())?, rows.start * columns)
            };
            values.truncate(end - first);
            values.drain(..start - first);
            parts.push(values);
        }
        // One part, which is usual, is not copied.
        Ok(if parts.len() == 1 {
            parts.remove(0)
        } else {
            parts.concat()
        })
    }

    /// What the candidate lacks keeps the reference's values.
    fn rows_of(&self, sheet: &Sheet, links: &[Link], rows: Range<usize>) -> Result<Vec<f32>> {
        let mut tile = Tile::default();
        if links.iter().any(|link| link.size(&self.sides) == sheet.size()) {
            tile.values = vec![0.0; rows.len() * sheet.matrix.columns];
        } else {
            sheet.matrix.read(rows.clone(), 0..sheet.matrix.columns, &mut tile)?;
        }
        for link in links {
            overwrite(&mut tile.values, &rows, &self.sides, link)?;
        }
        Ok(tile.values)
    }
}

impl Values {
    fn of(weight: &Weight, sheets: Vec<(usize, Vec<Link>)>) -> Self {
        if let Some(tensor) = weight.as_plain_numbers()
            && sheets.iter().all(|(_, links)| links.is_empty())
        {
            return Self::Stored(tensor.clone());
        }
        let mut shape = weight.shape.clone();
        if let ([.., rows, columns], true) = (&mut shape[..], weight.is_flipped) {
            std::mem::swap(rows, columns);
        }
        Self::Sheets { shape, sheets }
    }
}

fn transposed(values: &[f32], rows: usize, columns: usize) -> Vec<f32> {
    let mut result = Vec::with_capacity(values.len());
    for column in 0..columns {
        result.extend((0..rows).map(|row| values[row * columns + column]));
    }
    result
}

/// Puts the candidate's values of one link into `values`, which are these rows of the reference's sheet.
fn overwrite(values: &mut [f32], rows: &Range<usize>, sides: &Sides, link: &Link) -> Result<()> {
    let (ours, theirs) = link.sheets(sides);
    let (mut tile, undo) = (Tile::default(), link.change.inverse());
    for (lines, mut along) in tiles_of(sides, link, 0..link.count) {
        let is_wanted =
            |&line: &usize| link.reference.are_columns || rows.contains(&link.reference.place_of(line, link.count));
        let (our_places, their_places) = link.places(lines.filter(is_wanted));
        if link.reference.are_columns {
            along = along.start.max(rows.start)..along.end.min(rows.end);
        }
        if our_places.is_empty() || along.is_empty() {
            continue;
        }
        theirs.read(link.candidate.are_columns, &their_places, along.clone(), &mut tile)?;
        for (line, &place) in our_places.iter().enumerate() {
            for (step, at) in along.clone().enumerate() {
                let from = if link.candidate.are_columns {
                    step * our_places.len() + line
                } else {
                    line * along.len() + step
                };
                let (row, column) = if link.reference.are_columns {
                    (at, place)
                } else {
                    (place, at)
                };
                values[(row - rows.start) * ours.matrix.columns + column] = undo.apply(tile.values[from]);
            }
        }
    }
    Ok(())
}
