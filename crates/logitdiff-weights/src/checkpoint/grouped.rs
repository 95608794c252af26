//! A matrix of small codes with a scale for each group of them: FP8, int8, GPTQ, AWQ and compressed-tensors.

use std::ops::Range;

use logitdiff_files::Result;
use logitdiff_files::tensor::{Element, Tensor};

/// AWQ keeps the i-th of eight codes at this place in their word.
const AWQ_PLACES: [usize; 8] = [0, 4, 1, 5, 2, 6, 3, 7];

/// Its value is `(code - zero) * scale`. It is [out, in], however it is stored.
pub struct Grouped {
    pub format: String,
    pub rows: usize,
    pub columns: usize,
    pub codes: Codes,
    pub zeros: Option<Codes>,
    /// Subtracted from every code, beside its zero.
    pub bias: f32,
    /// [row group, column group].
    pub scales: Tensor,
    pub group_rows: usize,
    pub group_columns: usize,
    /// Each column's group, where they are not in order.
    pub column_groups: Option<Tensor>,
}

pub enum Codes {
    Plain(Tensor),
    /// Unsigned codes of so many bits, packed into 32-bit words along an axis.
    Packed {
        words: Tensor,
        bits: usize,
        axis: usize,
        is_awq: bool,
    },
}

impl Codes {
    fn read(&self, rows: Range<usize>, columns: Range<usize>) -> Result<Vec<f32>> {
        let (words, bits, axis, is_awq) = match *self {
            Self::Plain(ref tensor) => return tensor.block(rows, columns),
            Self::Packed {
                ref words,
                bits,
                axis,
                is_awq,
            } => (words, bits, axis, is_awq),
        };
        let packed = [&rows, &columns][axis];
        let span = packed.start * bits / 32..(packed.end * bits).div_ceil(32);
        let first_word = span.start;
        let (words, width) = match axis {
            0 => (words.block_of_words(span, columns.clone())?, columns.len()),
            _ => (words.block_of_words(rows.clone(), span.clone())?, span.len()),
        };
        let code = |along: usize, across: usize| {
            let bit = bits
                * if is_awq {
                    along / 8 * 8 + AWQ_PLACES[along % 8]
                } else {
                    along
                };
            let word = |index: usize| {
                u64::from(
                    words[if axis == 0 {
                        index * width + across
                    } else {
                        across * width + index
                    }],
                )
            };
            let (index, shift) = (bit / 32 - first_word, bit % 32);
            // A code of 3 bits may straddle two words.
            let both = word(index) | if shift + bits > 32 { word(index + 1) << 32 } else { 0 };
            (both >> shift & ((1 << bits) - 1)) as f32
        };
        let mut codes = Vec::with_capacity(rows.len() * columns.len());
        for row in rows.clone() {
            match axis {
                0 => codes.extend((0..columns.len()).map(|across| code(row, across))),
                _ => codes.extend(columns.clone().map(|along| code(along, row - rows.start))),
            }
        }
        Ok(codes)
    }

    /// The gap between a code and its neighbours.
    fn step(&self, code: f32) -> f32 {
        if let Self::Plain(tensor) = self {
            tensor.element().fp8_step(code).unwrap_or(1.0)
        } else {
            1.0
        }
    }
}

impl Grouped {
    /// Whether its tools may move weights to make up for each other's rounding, as GPTQ does.
    pub fn may_be_calibrated(&self) -> bool {
        !matches!(&self.codes, Codes::Plain(tensor) if matches!(tensor.element(), Element::Fp8 { .. }))
    }

    /// Appends the values, and the step that each was rounded to.
    pub fn read(
        &self,
        rows: Range<usize>,
        columns: Range<usize>,
        values: &mut Vec<f32>,
        steps: &mut Vec<f32>,
    ) -> Result<()> {
        let width = self.scales.shape()[1];
        let row_groups = rows.start / self.group_rows..rows.end.div_ceil(self.group_rows);
        let scales = self.scales.block(row_groups.clone(), 0..width)?;
        let zeros = self
            .zeros
            .as_ref()
            .map(|zeros| zeros.read(row_groups.clone(), 0..width))
            .transpose()?;
        let groups: Vec<usize> = match &self.column_groups {
            Some(groups) => groups
                .block(0..1, columns.clone())?
                .iter()
                .map(|&group| (group as usize).min(width - 1))
                .collect(),
            None => columns.clone().map(|column| column / self.group_columns).collect(),
        };
        let codes = self.codes.read(rows.clone(), columns.clone())?;
        for (row, codes) in rows.zip(codes.chunks(columns.len())) {
            let start = (row / self.group_rows - row_groups.start) * width;
            for (&code, group) in codes.iter().zip(&groups) {
                let (scale, zero) = (
                    scales[start + group],
                    zeros.as_ref().map_or(0.0, |zeros| zeros[start + group]),
                );
                values.push((code - zero - self.bias) * scale);
                steps.push(self.codes.step(code) * scale);
            }
        }
        Ok(())
    }
}
