//! Any part of any stored tensor, as floats.

use std::ops::Range;
use std::sync::Arc;

use super::blocks::BlockFormat;
use super::grouped::Grouped;
use logitdiff_files::Result;
use logitdiff_files::storage::Source;
use logitdiff_files::tensor::{Element, Tensor};

#[derive(Clone)]
pub enum Stored {
    Plain(Tensor),
    Blocks(BlockFormat, Source),
    Grouped(Arc<Grouped>),
}

/// What decides the error that storing a value adds.
#[derive(Clone, Copy)]
pub enum Rounding {
    /// Its own grid, which its values show.
    Float,
    Blocks(BlockFormat),
    /// The steps that reading gives.
    Steps {
        may_be_calibrated: bool,
    },
}

pub struct Matrix {
    pub rows: usize,
    pub columns: usize,
    stored: Stored,
}

/// Values in row-major order. Its buffers are used again for the next.
#[derive(Default)]
pub struct Tile {
    pub values: Vec<f32>,
    /// For each value, where the format has `Rounding::Steps`.
    pub steps: Vec<f32>,
    bytes: Vec<u8>,
}

impl Tile {
    pub fn clear(&mut self) {
        self.values.clear();
        self.steps.clear();
    }
}

impl Matrix {
    /// The `index`-th matrix of this size in a tensor. A grouped one is only ever taken whole.
    pub fn new(stored: &Stored, index: usize, rows: usize, columns: usize) -> Result<Self> {
        let stored = match stored {
            Stored::Plain(tensor) => Stored::Plain(tensor.matrix(index, rows, columns)?),
            Stored::Blocks(format, source) => {
                let length = format.bytes_of(&[rows, columns])?;
                Stored::Blocks(*format, source.window(index as u64 * length, length)?)
            }
            Stored::Grouped(_) => stored.clone(),
        };
        Ok(Self { rows, columns, stored })
    }

    pub fn format(&self) -> String {
        match &self.stored {
            Stored::Plain(tensor) => tensor.element().to_string(),
            Stored::Blocks(format, _) => format.name(),
            Stored::Grouped(grouped) => grouped.format.clone(),
        }
    }

    pub fn rounding(&self) -> Rounding {
        match &self.stored {
            Stored::Plain(tensor) if matches!(tensor.element(), Element::Fp8 { .. }) => Rounding::Steps {
                may_be_calibrated: false,
            },
            Stored::Plain(_) => Rounding::Float,
            Stored::Blocks(format, _) => Rounding::Blocks(*format),
            Stored::Grouped(grouped) => Rounding::Steps {
                may_be_calibrated: grouped.may_be_calibrated(),
            },
        }
    }

    /// Appends to the tile.
    pub fn read(&self, rows: Range<usize>, columns: Range<usize>, tile: &mut Tile) -> Result<()> {
        match &self.stored {
            Stored::Plain(tensor) => {
                tensor.append_block(rows, columns, &mut tile.values, &mut tile.bytes)?;
                if let element @ Element::Fp8 { .. } = tensor.element() {
                    let new = &tile.values[tile.steps.len()..];
                    tile.steps
                        .extend(new.iter().filter_map(|&value| element.fp8_step(value)));
                }
                Ok(())
            }
            Stored::Grouped(grouped) => grouped.read(rows, columns, &mut tile.values, &mut tile.steps),
            Stored::Blocks(format, source) if columns.len() == self.columns => read_blocks(
                *format,
                source,
                rows.start * self.columns..rows.end * self.columns,
                tile,
            ),
            Stored::Blocks(format, source) => rows
                .map(|row| row * self.columns)
                .try_for_each(|start| read_blocks(*format, source, start + columns.start..start + columns.end, tile)),
        }
    }
}

fn read_blocks(format: BlockFormat, source: &Source, values: Range<usize>, tile: &mut Tile) -> Result<()> {
    let blocks = values.start / format.values()..values.end.div_ceil(format.values());
    tile.bytes.resize(blocks.len() * format.bytes(), 0);
    source.read_at((blocks.start * format.bytes()) as u64, &mut tile.bytes)?;
    let start = tile.values.len();
    format.decode(&tile.bytes, &mut tile.values)?;
    tile.values.drain(start..start + values.start % format.values());
    tile.values.truncate(start + values.len());
    Ok(())
}
