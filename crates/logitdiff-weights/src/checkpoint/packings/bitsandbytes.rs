//! bitsandbytes: int8 with a scale for each row, and NF4 or FP4 in blocks that run on from row to row.

use std::ops::Range;

use serde::Deserialize;

use super::codes::Codes;
use super::grouped::Grouped;
use super::packed::{Decoder, Packed, Parts, sides};
use crate::checkpoint::rounding::{Freedom, Grid, Quantiser};
use logitdiff_files::Result;
use logitdiff_files::tensor::{Element, Tensor};

const NF4_STATE: &str = "weight.quant_state.bitsandbytes__nf4";
const FP4_STATE: &str = "weight.quant_state.bitsandbytes__fp4";
pub const INT8_PARTS: [&str; 3] = ["weight", "SCB", "weight_format"];
pub const FOUR_BIT_PARTS: [&str; 7] = [
    "weight",
    "weight.absmax",
    "weight.quant_map",
    "weight.nested_absmax",
    "weight.nested_quant_map",
    NF4_STATE,
    FP4_STATE,
];
/// The even steps that leave the same error as these levels do.
const NF4_STEPS: f32 = 8.2;
const FP4_STEPS: f32 = 6.0;
const LONGEST_STATE: usize = 4096;

pub fn decode_int8(parts: &Parts) -> Option<Packed> {
    let codes = parts.get("weight")?;
    // Old versions could store the tiles of one kernel, and numbered those formats from 1.
    let is_by_rows = parts
        .get("weight_format")
        .is_none_or(|format| format.values().is_ok_and(|own| own == [0.0]));
    if codes.element() != Element::Int(1) || !is_by_rows {
        return None;
    }
    let grouped = Grouped {
        factor: 1.0 / 127.0,
        ..Grouped::new(Codes::Plain(codes.clone()), sides(codes)?, parts.get("SCB")?)?
    };
    let quantiser = Quantiser::new(grouped.integer_grid(8, true), Freedom::Nearest);
    grouped.finish("bitsandbytes int8".to_owned(), quantiser)
}

/// What bitsandbytes stores as JSON in a tensor of bytes.
#[derive(Deserialize)]
struct State {
    shape: [usize; 2],
    blocksize: usize,
    nested_blocksize: Option<usize>,
    nested_offset: Option<f32>,
}

struct FourBits {
    columns: usize,
    /// Like the tensors below, it is one row. A byte's high half comes first.
    bytes: Tensor,
    levels: Vec<f32>,
    block: usize,
    scales: Tensor,
    nested: Option<NestedScales>,
}

/// The scales are themselves bytes that stand for levels, in blocks with a scale each.
struct NestedScales {
    levels: Vec<f32>,
    block: usize,
    scales: Tensor,
    offset: f32,
}

pub fn decode_four_bits(parts: &Parts) -> Option<Packed> {
    let (format, steps, state) = match parts.get(NF4_STATE) {
        Some(state) => ("NF4", NF4_STEPS, state),
        None => ("bitsandbytes FP4", FP4_STEPS, parts.get(FP4_STATE)?),
    };
    if state.count() > LONGEST_STATE {
        return None;
    }
    let state: State = serde_json::from_slice(&state.bytes().ok()?).ok()?;
    let [rows, columns] = state.shape;
    let count = rows
        .checked_mul(columns)
        .filter(|&count| count > 0 && state.blocksize > 0)?;
    let (blocks, stored) = (count.div_ceil(state.blocksize), parts.get("weight")?);
    let scales = row_of(parts.get("weight.absmax")?, blocks)?;
    // For FSDP, the bytes may be stored under the type of the other parameters.
    let bytes = stored
        .reinterpreted(Element::Uint(1), 0, &[stored.count() * stored.element().size()])
        .ok()?;
    let decoder = FourBits {
        columns,
        bytes: row_of(&bytes, count.div_ceil(2))?,
        levels: row_of(parts.get("weight.quant_map")?, 16)?.floats().ok()?,
        block: state.blocksize,
        nested: match scales.element() {
            Element::Uint(1) => Some(NestedScales::new(parts, &state, blocks)?),
            _ => None,
        },
        scales,
    };
    Some(Packed {
        format: format.to_owned(),
        rows,
        columns,
        quantiser: Quantiser::new(
            Grid::Symmetric {
                group: state.blocksize,
                steps,
            },
            Freedom::Searched,
        ),
        decoder: Box::new(decoder),
    })
}

fn row_of(tensor: &Tensor, length: usize) -> Option<Tensor> {
    (tensor.count() == length && tensor.element().size() > 0).then(|| tensor.reshaped(&[1, length]).ok())?
}

impl NestedScales {
    fn new(parts: &Parts, state: &State, count: usize) -> Option<Self> {
        let block = state.nested_blocksize.filter(|&block| block > 0)?;
        Some(Self {
            levels: row_of(parts.get("weight.nested_quant_map")?, 256)?.floats().ok()?,
            block,
            scales: row_of(parts.get("weight.nested_absmax")?, count.div_ceil(block))?,
            offset: state.nested_offset?,
        })
    }
}

impl FourBits {
    fn scales_of(&self, blocks: Range<usize>) -> Result<Vec<f32>> {
        let mut scales = self.scales.block(0..1, blocks.clone())?;
        if let Some(nested) = &self.nested {
            let first = blocks.start / nested.block;
            let outer = nested.scales.block(0..1, first..blocks.end.div_ceil(nested.block))?;
            for (block, scale) in blocks.zip(&mut scales) {
                *scale = nested.levels[*scale as usize] * outer[block / nested.block - first] + nested.offset;
            }
        }
        Ok(scales)
    }

    /// `places` count the values in row-major order.
    fn read_stretch(&self, places: Range<usize>, values: &mut Vec<f32>) -> Result<()> {
        let (first_byte, first_block) = (places.start / 2, places.start / self.block);
        let bytes = self.bytes.block_of_words(0..1, first_byte..places.end.div_ceil(2))?;
        let scales = self.scales_of(first_block..places.end.div_ceil(self.block))?;
        for (block, scale) in (first_block..).zip(scales) {
            for place in places.start.max(block * self.block)..places.end.min((block + 1) * self.block) {
                let byte = bytes[place / 2 - first_byte];
                let code = if place % 2 == 0 { byte >> 4 } else { byte & 15 };
                values.push(self.levels[code as usize] * scale);
            }
        }
        Ok(())
    }
}

impl Decoder for FourBits {
    fn read(&self, rows: Range<usize>, columns: Range<usize>, values: &mut Vec<f32>) -> Result<()> {
        if columns.len() == self.columns {
            return self.read_stretch(rows.start * self.columns..rows.end * self.columns, values);
        }
        for row in rows {
            self.read_stretch(
                row * self.columns + columns.start..row * self.columns + columns.end,
                values,
            )?;
        }
        Ok(())
    }
}
