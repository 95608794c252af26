//! Any part of any stored tensor, as floats.

use std::ops::Range;
use std::sync::Arc;

use super::blocks::BlockFormat;
use super::packings::Packed;
use super::rounding::Quantiser;
use logitdiff_files::Result;
use logitdiff_files::storage::Source;
use logitdiff_files::tensor::{Element, Tensor};

pub enum Stored {
    Plain(Tensor),
    Blocks {
        format: BlockFormat,
        bytes: Source,
        /// A factor for each matrix, in the formats that have one.
        factors: Vec<f32>,
    },
    /// One matrix, or a stack of them.
    Packed(Vec<Arc<Packed>>),
}

enum Values {
    Plain(Tensor),
    /// With the factor on all values.
    Blocks(BlockFormat, Source, f32),
    Packed(Arc<Packed>),
}

pub struct Matrix {
    pub rows: usize,
    pub columns: usize,
    values: Values,
}

/// Values in row-major order. Its buffers are used again for the next.
#[derive(Default)]
pub struct Tile {
    pub values: Vec<f32>,
    bytes: Vec<u8>,
}

impl Matrix {
    /// The `index`-th matrix of this size in a tensor. A packed one keeps its shape, but a row may be stood on end.
    pub fn new(stored: &Stored, index: usize, rows: usize, columns: usize) -> Result<Self> {
        let values = match stored {
            Stored::Plain(tensor) => Values::Plain(tensor.matrix(index, rows, columns)?),
            Stored::Blocks { format, bytes, factors } => {
                let length = format.bytes_of(&[rows * columns])?;
                let factor = factors.get(index).or(factors.first()).copied().unwrap_or(1.0);
                Values::Blocks(*format, bytes.window(index as u64 * length, length)?, factor)
            }
            Stored::Packed(matrices) => Values::Packed(matrices[index].clone()),
        };
        Ok(Self { rows, columns, values })
    }

    pub fn format(&self) -> String {
        match &self.values {
            Values::Plain(tensor) => tensor.element().to_string(),
            Values::Blocks(format, ..) => format.name(),
            Values::Packed(packed) => packed.format.clone(),
        }
    }

    /// None for floats of 16 bits or more, whose values show their own grid.
    pub fn quantiser(&self) -> Option<Quantiser> {
        match &self.values {
            Values::Plain(tensor) => match tensor.element() {
                Element::Fp8 { is_wide } => Some(Quantiser::unscaled_fp8(is_wide)),
                _ => None,
            },
            Values::Blocks(format, ..) => Some(format.quantiser()),
            Values::Packed(packed) => Some(packed.quantiser),
        }
    }

    /// Whether a row's codes lie far apart in the file, as GPTQ's do, so that many rows are best read at once.
    pub fn may_be_scattered(&self) -> bool {
        matches!(self.values, Values::Packed(_))
    }

    /// Appends to the tile.
    pub fn read(&self, rows: Range<usize>, columns: Range<usize>, tile: &mut Tile) -> Result<()> {
        match &self.values {
            Values::Plain(tensor) => tensor.append_block(rows, columns, &mut tile.values, &mut tile.bytes),
            Values::Packed(packed) if packed.columns != self.columns => packed.read(columns, rows, &mut tile.values),
            Values::Packed(packed) => packed.read(rows, columns, &mut tile.values),
            Values::Blocks(format, source, factor) => {
                let first_new = tile.values.len();
                if columns.len() == self.columns {
                    read_blocks(
                        *format,
                        source,
                        rows.start * self.columns..rows.end * self.columns,
                        tile,
                    )?;
                } else {
                    for row in rows {
                        let start = row * self.columns;
                        read_blocks(*format, source, start + columns.start..start + columns.end, tile)?;
                    }
                }
                if *factor != 1.0 {
                    for value in &mut tile.values[first_new..] {
                        *value *= factor;
                    }
                }
                Ok(())
            }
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
