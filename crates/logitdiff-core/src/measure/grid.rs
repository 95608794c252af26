//! What a row's values show of the type that they were computed in.

use super::Row;
use super::kernel::{Summary, TOP};
use crate::Precision;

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
    stored_precision(summary).map_or(0.0, |precision| summary.binade * precision.output_step() / 12_f32.sqrt())
}

/// The step of the grid that the top values lie on. Logprobs keep the gaps of the logits that they came from.
pub fn shown_step(row: &Row) -> f32 {
    const FEWEST_GAPS: usize = 4;
    let top = &row.summary.top[..row.summary.top.len().min(TOP)];
    let gaps = || top.windows(2).map(|pair| pair[0].value - pair[1].value).filter(|&gap| gap > 0.0);
    let divides = |step: &f32| gaps().all(|gap| (gap / step - (gap / step).round()).abs() < 4e-3 && gap > step / 2.0);
    let steps = (-9..=2).rev().map(|power| 2_f32.powi(power));
    steps.filter(|_| gaps().count() >= FEWEST_GAPS).find(divides).unwrap_or(0.0).max(row.step)
}

/// Top logits from 4 to 64 have steps of at least 1/32 in bf16, and finer ones in fp16.
pub fn spaced_as(row: &Row) -> Option<Precision> {
    let step = Some(shown_step(row)).filter(|&step| step > row.step)?;
    Some(if step >= 1.0 / 32.0 { Precision::Bf16 } else { Precision::Fp16 })
}
