//! A matrix of codes with a scale for each group of them. A value is `(level - zero) * scale * factor + offset`.

use std::ops::Range;

use super::codes::Codes;
use super::packed::{Decoder, FP4_LEVELS, Packed, sides};
use crate::checkpoint::rounding::{Grid, Quantiser};
use logitdiff_files::Result;
use logitdiff_files::tensor::{Element, Tensor};

/// It is [out, in], however it is stored. Scales, zeros and offsets are [row group, column group].
pub struct Grouped {
    pub rows: usize,
    pub columns: usize,
    pub codes: Codes,
    /// Whether a code stands for one of FP4's levels. Otherwise it is its own level.
    pub is_fp4: bool,
    pub zeros: Option<Codes>,
    /// Added to every zero.
    pub common_zero: f32,
    /// Floats, or bytes that are bare exponents.
    pub scales: Tensor,
    pub factor: f32,
    pub offsets: Option<Tensor>,
    pub group_rows: usize,
    pub group_columns: usize,
    /// Each column's group, where they are not in order.
    pub column_groups: Option<Tensor>,
}

impl Grouped {
    /// The scales are one for the matrix, one for each row, or one for each group or block.
    pub fn new(codes: Codes, [rows, columns]: [usize; 2], scales: &Tensor) -> Option<Self> {
        let scales = match scales.shape().len() {
            0 | 1 => scales.reshaped(&[scales.count(), 1]).ok()?,
            _ => scales.clone(),
        };
        let [row_groups, column_groups] = sides(&scales)?;
        Some(Self {
            rows,
            columns,
            codes,
            is_fp4: false,
            zeros: None,
            common_zero: 0.0,
            scales,
            factor: 1.0,
            offsets: None,
            group_rows: group_size(rows, row_groups),
            group_columns: group_size(columns, column_groups),
            column_groups: None,
        })
    }

    /// The grid of integers of so many bits in its groups.
    pub fn integer_grid(&self, bits: usize, is_symmetric: bool) -> Grid {
        let (group, steps) = (self.group_columns, ((1 << bits) - 1) as f32);
        if self.group_rows > 1 {
            Grid::Shared { steps: steps / 2.0 }
        } else if is_symmetric {
            Grid::Symmetric {
                group,
                steps: steps / 2.0,
            }
        } else {
            Grid::Ranged { group, steps }
        }
    }

    pub fn has_exponents_for_scales(&self) -> bool {
        self.scales.element() == Element::Uint(1)
    }

    /// None unless every code, scale and zero that reading will ask for is there.
    pub fn finish(self, format: String, quantiser: Quantiser) -> Option<Packed> {
        let groups = [
            self.rows.div_ceil(self.group_rows),
            self.columns.div_ceil(self.group_columns),
        ];
        let is_whole = matches!(
            self.scales.element(),
            Element::Float(_) | Element::Fp8 { .. } | Element::Uint(1)
        ) && sides(&self.scales) == Some(groups)
            && self.codes.covers([self.rows, self.columns])
            && self.zeros.as_ref().is_none_or(|zeros| zeros.covers(groups))
            && self
                .offsets
                .as_ref()
                .is_none_or(|own| sides(own) == Some(groups) && own.element().size() > 0)
            && self
                .column_groups
                .as_ref()
                .is_none_or(|own| own.count() == self.columns && own.element().size() > 0);
        is_whole.then(|| Packed {
            format,
            rows: self.rows,
            columns: self.columns,
            quantiser,
            decoder: Box::new(self),
        })
    }

    fn scales_of(&self, row_groups: Range<usize>) -> Result<Vec<f32>> {
        let mut scales = self.scales.block(row_groups, 0..self.scales.shape()[1])?;
        for scale in &mut scales {
            if self.has_exponents_for_scales() {
                *scale = (*scale - 127.0).exp2();
            }
            *scale *= self.factor;
        }
        Ok(scales)
    }

    fn groups_of(&self, columns: Range<usize>) -> Result<Vec<usize>> {
        let Some(stated) = &self.column_groups else {
            return Ok(columns.map(|column| column / self.group_columns).collect());
        };
        let last = self.scales.shape()[1] - 1;
        Ok(stated
            .block(0..1, columns)?
            .iter()
            .map(|&group| last.min(group as usize))
            .collect())
    }
}

impl Decoder for Grouped {
    fn read(&self, rows: Range<usize>, columns: Range<usize>, values: &mut Vec<f32>) -> Result<()> {
        let width = self.scales.shape()[1];
        let row_groups = rows.start / self.group_rows..rows.end.div_ceil(self.group_rows);
        let scales = self.scales_of(row_groups.clone())?;
        let zeros = match &self.zeros {
            Some(zeros) => zeros.read(row_groups.clone(), 0..width)?,
            None => vec![0.0; scales.len()],
        };
        let offsets = match &self.offsets {
            Some(offsets) => offsets.block(row_groups.clone(), 0..width)?,
            None => vec![0.0; scales.len()],
        };
        let groups = self.groups_of(columns.clone())?;
        let runs: Vec<&[usize]> = groups.chunk_by(usize::eq).collect();

        let mut levels = self.codes.read(rows.clone(), columns)?;
        if self.is_fp4 {
            for level in &mut levels {
                *level = FP4_LEVELS[*level as usize];
            }
        }
        let mut unread = levels.as_slice();
        for row in rows {
            for run in &runs {
                let group = (row / self.group_rows - row_groups.start) * width + run[0];
                let (zero, scale, offset) = (zeros[group] + self.common_zero, scales[group], offsets[group]);
                let (own, rest) = unread.split_at(run.len());
                values.extend(own.iter().map(|level| (level - zero) * scale + offset));
                unread = rest;
            }
        }
        Ok(())
    }
}

/// Where the last group is short, the size is a power of two.
fn group_size(length: usize, groups: usize) -> usize {
    if length.is_multiple_of(groups) {
        (length / groups).max(1)
    } else {
        length.div_ceil(groups).next_power_of_two()
    }
}
