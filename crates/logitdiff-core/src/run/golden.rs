//! The layout of a golden: a reference and its noise floor in one small safetensors file. docs/guides/goldens.md
//! describes it.

use bytemuck::{Pod, Zeroable};

use super::partial::{Logprob, PartialRow};
use logitdiff_files::tensor::DenseRows;
use logitdiff_files::{Error, Result};

pub const FORMAT: &str = "golden";
pub const VERSION: u32 = 2;

/// From version 2 on, the file ends with this tensor: the XXH3 hash of every byte before it.
pub const CHECKSUM: &str = "checksum";

/// Each row of the `sequences` tensor: the number of tokens, the first position, the number of rows and the first
/// generated token. -1 stands for what is not known.
pub const SEQUENCE_FIELDS: usize = 4;

/// A sketch is one sum for each of this many ranges of token ids.
pub const SKETCH_RANGES: usize = 256;

/// The values at this many fixed ids across the vocabulary are kept, to test an explanation away from the top tokens.
pub const FIXED_IDS: usize = 8;

/// How many of a row's best tokens are kept.
pub const TOP_ENTRIES: usize = 32;

/// Whole numbers up to this are exact in an f32.
pub const LARGEST_ID: u32 = 1 << 24;

/// What a golden keeps of one position. The order of the fields is the file format.
///
/// Every field is an f32, so that the records are one tensor. NaN marks what is not known.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Record {
    /// Signed sums that cover the whole row. `measure::kernel::Sketcher` makes them.
    pub sketch: [f32; SKETCH_RANGES],
    /// The best tokens, best first, and their values as stored.
    pub top_ids: [f32; TOP_ENTRIES],
    pub top_values: [f32; TOP_ENTRIES],
    pub at_fixed_ids: [f32; FIXED_IDS],
    /// A hash of the whole row, which shows whether a candidate's is identical.
    pub fingerprint: [f32; 2],
    /// The best token's logprob, from which the log of the row's sum follows without f32's rounding of it.
    pub best_logprob: f32,
    /// The stored value of the token that came next.
    pub actual_value: f32,
    /// The gap between the values that the run's format could store, or 0 where it held whole floats.
    pub step: f32,
    // These seven are the row's figures of the same names in `measure::kernel::Summary`.
    pub entropy: f32,
    pub varentropy: f32,
    pub mean: f32,
    pub spread: f32,
    pub binade: f32,
    pub largest_magnitude: f32,
    pub masked: f32,
    /// The baseline's logprobs for `top_ids` and the actual token, for candidates that hold no whole rows.
    pub baseline_top: [f32; TOP_ENTRIES],
    pub baseline_actual: f32,
    // These six are the baseline's distance from the reference, as in `measure::Gap`.
    pub noise_error: f32,
    pub noise_peak: f32,
    pub noise_slope: f32,
    pub noise_rounding: f32,
    pub noise_kl: f32,
    pub noise_max_abs: f32,
}

impl Record {
    pub const WIDTH: usize = size_of::<Self>() / size_of::<f32>();

    pub fn read(records: &dyn DenseRows, row: usize) -> Result<Self> {
        bytemuck::try_pod_read_unaligned(bytemuck::cast_slice(records.read(row, &mut Vec::new())?))
            .map_err(|_| Error::new("a record of the golden has the wrong size", "Pack the golden again."))
    }

    pub fn unknown() -> Self {
        bytemuck::pod_read_unaligned(bytemuck::cast_slice(&[f32::NAN; Self::WIDTH]))
    }

    /// The likeliest tokens and their stored values, best first.
    pub fn top(&self) -> Vec<(u32, f32)> {
        let mut top = Vec::with_capacity(TOP_ENTRIES);
        for (id, value) in self.top_ids.into_iter().zip(self.top_values) {
            if id.is_nan() || value.is_nan() {
                break;
            }
            top.push((id as u32, value));
        }
        top
    }

    pub fn actual(&self) -> Option<Logprob> {
        known(self.actual_value).map(Logprob::Exact)
    }

    /// The row again, in a golden of a run that held no whole rows.
    pub fn partial(&self) -> PartialRow {
        PartialRow {
            actual: self.actual(),
            top: self.top(),
            step: known(self.step).unwrap_or(0.0),
        }
    }

    /// The baseline's logprobs for the reference's top tokens.
    pub fn baseline(&self) -> PartialRow {
        let mut top = Vec::with_capacity(TOP_ENTRIES);
        for ((id, _), value) in self.top().into_iter().zip(self.baseline_top) {
            if let Some(value) = known(value) {
                top.push((id, value));
            }
        }
        top.sort_by(|(_, a), (_, b)| b.total_cmp(a));
        PartialRow {
            actual: known(self.baseline_actual).map(Logprob::Exact),
            top,
            step: 0.0,
        }
    }
}

/// A field, unless it is marked as not known.
pub fn known(value: f32) -> Option<f32> {
    value.is_finite().then_some(value)
}
