//! Which floating-point type do a row's values come from?
//!
//! Values that were rounded to 16 bits lie on a **grid**: they are whole steps apart. That still shows after they are
//! saved as f32, and after a constant is subtracted to make logprobs. For example, bf16 logits from 16 to 32 have a
//! step of 1/8. Top logprobs of -0.31, -1.685, -2.81, -3.06 and -4.935 are 11, 9, 2 and 15 such steps apart.

use half::{bf16, f16};

use super::kernel::{Summary, TOP};
use super::row::Row;
use crate::limits::{FEWEST_GRID_GAPS, FINEST_BF16_STEP, GRID_POWERS, GRID_SLACK};
use crate::precision::{Precision, rounding_error};

/// The 16-bit type that holds all of the row's top values, as when logits were computed in it and saved as f32.
pub fn stored_precision(summary: &Summary) -> Option<Precision> {
    let top = &summary.top;
    if top.is_empty() {
        None
    } else if top
        .iter()
        .all(|entry| bf16::from_f32(entry.value).to_f32() == entry.value)
    {
        Some(Precision::Bf16)
    } else if top
        .iter()
        .all(|entry| f16::from_f32(entry.value).to_f32() == entry.value)
    {
        Some(Precision::Fp16)
    } else {
        None
    }
}

/// The RMS error of rounding a whole row to its stored precision.
pub fn rounding(summary: &Summary) -> f32 {
    match stored_precision(summary) {
        Some(precision) => rounding_error(summary.binade * precision.output_step()),
        None => 0.0,
    }
}

/// The largest step of a grid that the top values lie on, and at least the step of the file's format. It is 0 for none.
pub fn shown_step(row: &Row) -> f32 {
    let top = &row.summary.top[..row.summary.top.len().min(TOP)];
    let gaps = top.windows(2).map(|pair| pair[0].value - pair[1].value);
    let gaps = gaps.filter(|&gap| gap > 0.0);
    if gaps.clone().count() >= FEWEST_GRID_GAPS {
        for power in GRID_POWERS.rev() {
            let step = 2_f32.powi(power);
            if gaps.clone().all(|gap| is_multiple(gap, step)) {
                return step.max(row.step);
            }
        }
    }
    row.step.max(0.0)
}

fn is_multiple(gap: f32, step: f32) -> bool {
    let steps = gap / step;
    (steps - steps.round()).abs() < GRID_SLACK && gap > step / 2.0
}

/// The 16-bit type whose step the top values show, unless the file's own rounding explains it.
pub fn spaced_as(row: &Row) -> Option<Precision> {
    let step = shown_step(row);
    let precision = if step >= FINEST_BF16_STEP {
        Precision::Bf16
    } else {
        Precision::Fp16
    };
    (step > row.step).then_some(precision)
}
