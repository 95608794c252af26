//! What a row's values show of the type that they were computed in.

use super::kernel::{Summary, TOP};
use super::row::Row;
use crate::limits::{FEWEST_GRID_GAPS, FINEST_BF16_STEP, GRID_POWERS, GRID_SLACK};
use crate::precision::{Precision, rounding_error};

/// The 16-bit type that holds all of the row's top values, as when logits were computed in it and saved as f32.
pub fn stored_precision(summary: &Summary) -> Option<Precision> {
    let all = |fits: fn(f32) -> bool| !summary.top.is_empty() && summary.top.iter().all(|entry| fits(entry.value));
    if all(|value| half::bf16::from_f32(value).to_f32() == value) {
        Some(Precision::Bf16)
    } else {
        all(|value| half::f16::from_f32(value).to_f32() == value).then_some(Precision::Fp16)
    }
}

/// The RMS error of rounding a whole row to its stored precision.
pub fn rounding(summary: &Summary) -> f32 {
    stored_precision(summary).map_or(0.0, |precision| {
        rounding_error(summary.binade * precision.output_step())
    })
}

/// The step of the grid that the top values lie on. Logprobs keep the gaps of the logits that they came from.
pub fn shown_step(row: &Row) -> f32 {
    let top = &row.summary.top[..row.summary.top.len().min(TOP)];
    let gaps = || {
        top.windows(2)
            .map(|pair| pair[0].value - pair[1].value)
            .filter(|&gap| gap > 0.0)
    };
    if gaps().count() < FEWEST_GRID_GAPS {
        return row.step.max(0.0);
    }
    let is_multiple = |gap: f32, step: f32| (gap / step - (gap / step).round()).abs() < GRID_SLACK && gap > step / 2.0;
    let mut steps = GRID_POWERS.rev().map(|power| 2_f32.powi(power));
    steps
        .find(|&step| gaps().all(|gap| is_multiple(gap, step)))
        .unwrap_or(0.0)
        .max(row.step)
}

/// The 16-bit type whose step the top values show, unless the file's own rounding explains it.
pub fn spaced_as(row: &Row) -> Option<Precision> {
    let step = Some(shown_step(row)).filter(|&step| step > row.step)?;
    Some(if step >= FINEST_BF16_STEP {
        Precision::Bf16
    } else {
        Precision::Fp16
    })
}
