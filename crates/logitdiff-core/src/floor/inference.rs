//! Which precision is the candidate held to?
//!
//! The answer sets how much error is noise, and bf16 allows 13,000 times as much as fp32. So it must not be read off
//! the candidate's own error, or any bug would pass as a coarser precision. The first of these that applies is taken:
//!
//! 1. The precision that the user gave, or that the golden or the candidate's file states.
//! 2. bf16, where over three quarters of the reference's or the candidate's rows hold only values that bf16 can store.
//! 3. The finest precision that explains the error of the baseline, which is a run known to be correct. If the stored
//!    values are in fp16, it is no finer than that.
//! 4. fp32, where the output of a whole block matches the reference's as closely as only fp32 does.
//!
//! Otherwise it is unknown, and the verdict tries each precision in turn. For step 3, `model` gives the error that a
//! precision implies, and
//!
//! ```text
//! a precision explains the baseline if   median(baseline's error / implied error)  ≤  1.4      (7 times that in fp32)
//! ```
//!
//! For example, nothing is stated, the logits are stored in fp32 with a standard deviation of 3, and the baseline's
//! error is 0.008. fp32 implies about 0.000005, which is far too little. fp16 implies 0.0076, a ratio of 1.05. So the
//! candidate is held to fp16.

use serde::Serialize;

use super::baseline::{baseline_over_implied, error_over_implied, shows_noise};
use super::model;
use crate::align::StateKind;
use crate::measure::{Role, RowFigures, Setup};
use crate::precision::Precision;
use crate::run::Basis;
use crate::selection::Selection;
use crate::{limits, stats};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[cfg_attr(feature = "schemars", derive(schemars::JsonSchema))]
#[serde(rename_all = "kebab-case")]
pub enum PrecisionSource {
    Given,
    /// Stated by the golden or the candidate's file.
    Recorded,
    /// Inferred from the grid that the values lie on.
    StoredValues,
    /// Inferred from a whole block that matches as only fp32 does.
    Layers,
    /// Inferred from the size of the baseline's error.
    Baseline,
    /// Inferred from the size of the candidate's error.
    ErrorSize,
}

pub enum Inference {
    Known(Precision, PrecisionSource),
    /// Only the candidate's own error could tell, and that must not choose the precision that excuses it.
    Unknown {
        /// The finest precision that the stored values allow.
        finest: Precision,
        /// The coarsest precision in which the run may pass.
        passes_up_to: Precision,
        /// Whether a good part of the run matches as closely as only fp32 does.
        is_partly_fp32: bool,
    },
}

pub fn infer_precision(selection: &Selection) -> Inference {
    if let Some(precision) = selection.options.precision {
        return Inference::Known(precision, PrecisionSource::Given);
    }
    if let Some(precision) = recorded_precision(selection.setup()) {
        return Inference::Known(precision, PrecisionSource::Recorded);
    }
    let stored = stored_precision(selection);
    if stored == Precision::Bf16 {
        return Inference::Known(stored, PrecisionSource::StoredValues);
    }
    if let Some(precision) = precision_of_baseline(selection) {
        // Precisions are ordered from fine to coarse.
        return if precision >= stored {
            Inference::Known(precision, PrecisionSource::Baseline)
        } else {
            Inference::Known(stored, PrecisionSource::StoredValues)
        };
    }
    if stored == Precision::Fp32 && has_fp32_block(selection) {
        return Inference::Known(Precision::Fp32, PrecisionSource::Layers);
    }
    unknown_precision(selection, stored)
}

/// A run that was computed in 16 bits would show it in its stored values. So it may pass only in the precision that
/// they show, unless its rows are too short to show any.
fn unknown_precision(selection: &Selection, stored: Precision) -> Inference {
    let is_partly_fp32 = is_partly_fp32(selection, Role::Candidate);
    let could_show_grid = selection
        .sound()
        .any(|position| position.entries as usize > limits::FEWEST_GRID_GAPS);
    let passes_up_to = if could_show_grid || is_partly_fp32 {
        stored
    } else {
        Precision::Bf16
    };
    Inference::Unknown {
        finest: stored,
        passes_up_to,
        is_partly_fp32,
    }
}

/// What a golden says of its candidates, or else the candidate of itself.
fn recorded_precision(setup: &Setup) -> Option<Precision> {
    let statements = [
        setup.reference.provenance.get("candidate_precision"),
        setup.candidate.provenance.get("precision"),
    ];
    for name in statements.into_iter().flatten() {
        if let Ok(precision) = name.parse() {
            return Some(precision);
        }
    }
    None
}

/// The coarsest type on whose grid most rows of the reference, or most rows of the candidate, lie.
fn stored_precision(selection: &Selection) -> Precision {
    for precision in [Precision::Bf16, Precision::Fp16] {
        let reference_rows = selection.sound().map(|position| &position.reference);
        let candidate_rows = selection.sound().map(|position| &position.candidate);
        if mostly_on_grid(reference_rows, precision) || mostly_on_grid(candidate_rows, precision) {
            return precision;
        }
    }
    Precision::Fp32
}

/// Whether most of these rows were rounded to `precision` or a coarser one. Logits show that in their values, and
/// logprobs in the gaps between their values.
fn mostly_on_grid<'a>(rows: impl Iterator<Item = &'a RowFigures>, precision: Precision) -> bool {
    let on_grid = rows.map(|row| f32::from(row.stored_precision.or(row.spaced_as) >= Some(precision)));
    matches!(stats::mean(on_grid), Some(share) if share > limits::ROWS_ON_GRID)
}

/// The finest of fp32 and fp16 that explains the baseline's error, or else bf16. None where no baseline has any error.
fn precision_of_baseline(selection: &Selection) -> Option<Precision> {
    if explains_baseline(selection, Precision::Fp32)? || is_partly_fp32(selection, Role::Baseline) {
        return Some(Precision::Fp32);
    }
    let precision = if explains_baseline(selection, Precision::Fp16)? {
        Precision::Fp16
    } else {
        Precision::Bf16
    };
    if shows_noise(selection, precision) {
        Some(precision)
    } else {
        // Its error is too large for fp32 and too small for 16 bits. In 16 bits it would be set aside for an assumed
        // floor, whereas in fp32 it still measures the noise.
        Some(Precision::Fp32)
    }
}

fn explains_baseline(selection: &Selection, precision: Precision) -> Option<bool> {
    Some(baseline_over_implied(selection, precision)? <= largest_explained_ratio(precision))
}

/// The largest error that `precision` explains, over the one that it implies.
fn largest_explained_ratio(precision: Precision) -> f32 {
    model::largest_extra_room(precision) * limits::INFERENCE_ROOM
}

/// Whether a good share of a run's rows match as closely as only fp32 does, as those before a bug sets in would.
fn is_partly_fp32(selection: &Selection, role: Role) -> bool {
    let mut ratios = Vec::new();
    for position in selection.sound() {
        if position.index > 0 {
            ratios.extend(error_over_implied(selection.setup(), position, role, Precision::Fp32));
        }
    }
    let share = if selection.basis() == Basis::ActualToken {
        limits::FP32_SHARE_OF_LOGPROBS
    } else {
        limits::FP32_SHARE
    };
    matches!(stats::quantile(ratios, share), Some(ratio) if ratio <= largest_explained_ratio(Precision::Fp32))
}

/// Whether the output of any whole block matches as closely as only fp32 does. A 16-bit engine may keep its embeddings
/// and norms in fp32, but not the matrices of just one block.
fn has_fp32_block(selection: &Selection) -> bool {
    let largest_error = largest_explained_ratio(Precision::Fp32) * limits::typical_error(Precision::Fp32);
    for (index, state) in selection.setup().states.iter().enumerate() {
        // Under a name that is not ours, state 0 may be the embeddings, as in transformers' `hidden_states`.
        let is_surely_block = state.is_block() && (state.kind == StateKind::Block || state.layer > Some(0));
        if is_surely_block && matches!(median_state_error(selection, index), Some(error) if error <= largest_error) {
            return true;
        }
    }
    false
}

/// The candidate's median relative error in the state with this index.
fn median_state_error(selection: &Selection, state: usize) -> Option<f32> {
    let mut errors = Vec::new();
    for position in selection.positions() {
        if let Some(error) = position.state_errors(state)
            && !error.candidate.is_nan()
        {
            errors.push(error.candidate);
        }
    }
    stats::median(errors)
}
