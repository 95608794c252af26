//! The precision that the candidate is held to.

use serde::Serialize;

use super::baseline::{baseline_error, level, shows_noise};
use super::model;
use crate::align::StateKind;
use crate::measure::{Position, RowFigures};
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
        /// What the stored values allow.
        finest: Precision,
        /// The coarsest precision in which it may pass. Rows that could show a 16-bit grid must do so.
        passes_up_to: Precision,
        /// Whether a good part of the run matches as only fp32 does.
        is_partly_fp32: bool,
    },
}

pub fn infer_precision(selection: &Selection) -> Inference {
    if let Some(precision) = selection.options.precision {
        return Inference::Known(precision, PrecisionSource::Given);
    }
    if let Some(precision) = recorded(selection) {
        return Inference::Known(precision, PrecisionSource::Recorded);
    }
    let finest = stored_precision(selection).unwrap_or(Precision::Fp32);
    match of_baseline(selection) {
        Some(precision) if precision >= finest && finest != Precision::Bf16 => {
            Inference::Known(precision, PrecisionSource::Baseline)
        }
        None if finest == Precision::Fp32 && has_fp32_block(selection) => {
            Inference::Known(Precision::Fp32, PrecisionSource::Layers)
        }
        None if finest != Precision::Bf16 => {
            let is_partly_fp32 = is_partly_fp32(selection, |position| Some(position.gap.error));
            let could_show_grid = selection
                .sound()
                .any(|position| position.entries as usize > limits::FEWEST_GRID_GAPS);
            let passes_up_to = if could_show_grid || is_partly_fp32 {
                finest
            } else {
                Precision::Bf16
            };
            Inference::Unknown {
                finest,
                passes_up_to,
                is_partly_fp32,
            }
        }
        _ => Inference::Known(finest, PrecisionSource::StoredValues),
    }
}

fn recorded(selection: &Selection) -> Option<Precision> {
    let setup = selection.setup();
    let statements = [
        setup.reference.provenance.get("candidate_precision"),
        setup.candidate.provenance.get("precision"),
    ];
    statements.into_iter().flatten().find_map(|name| name.parse().ok())
}

/// The finest unquantised precision that explains the baseline's error, or bf16. None where it has no error.
fn of_baseline(selection: &Selection) -> Option<Precision> {
    let explains = |precision| {
        Some(level(selection, precision, baseline_error)? <= model::widest_room(precision) * limits::INFERENCE_ROOM)
    };
    if explains(Precision::Fp32)? || is_partly_fp32(selection, baseline_error) {
        return Some(Precision::Fp32);
    }
    let precision = if explains(Precision::Fp16)? {
        Precision::Fp16
    } else {
        Precision::Bf16
    };
    // A baseline between two precisions is still the measure, so it takes the finer one.
    Some(if shows_noise(selection, precision) {
        precision
    } else {
        Precision::Fp32
    })
}

/// Engines may keep embeddings and norms in fp32, but not the matrices of one block and no other.
fn has_fp32_block(selection: &Selection) -> bool {
    let reach = limits::FP32_ROOM * limits::INFERENCE_ROOM * limits::typical_error(Precision::Fp32);
    let is_fp32 = |state: usize| {
        let errors = selection
            .positions()
            .filter_map(|position| position.states.as_ref()?.errors.get(state));
        let errors = errors
            .map(|errors| errors.candidate.to_f32())
            .filter(|error| !error.is_nan());
        stats::median(errors).is_some_and(|error| error <= reach)
    };
    // The first state may be the embeddings, as in transformers' `hidden_states`.
    let mut blocks = selection
        .setup()
        .states
        .iter()
        .enumerate()
        .filter(|(_, state)| state.is_block());
    blocks.any(|(index, state)| (state.kind == StateKind::Block || state.layer > Some(0)) && is_fp32(index))
}

/// Rows that are identical are so in any precision, and do not count.
fn is_partly_fp32(selection: &Selection, error: fn(&Position) -> Option<f32>) -> bool {
    let ratios = selection
        .sound()
        .filter(|position| position.index > 0)
        .filter_map(|position| {
            let error = error(position).filter(|&error| error > 0.0)?;
            Some(error / model::implied_error(selection.setup(), position, Precision::Fp32))
        });
    let share = if selection.basis() == Basis::ActualToken {
        limits::FP32_SHARE_OF_LOGPROBS
    } else {
        limits::FP32_SHARE
    };
    stats::quantile(ratios, share).is_some_and(|ratio| ratio <= limits::FP32_ROOM * limits::INFERENCE_ROOM)
}

/// The coarser grid of the two sides, where most rows of a side lie on one.
fn stored_precision(selection: &Selection) -> Option<Precision> {
    [Precision::Bf16, Precision::Fp16].into_iter().find(|&precision| {
        lies_on_grid(selection.sound().map(|position| &position.reference), precision)
            || lies_on_grid(selection.sound().map(|position| &position.candidate), precision)
    })
}

fn lies_on_grid<'a>(rows: impl Iterator<Item = &'a RowFigures>, precision: Precision) -> bool {
    let on_grid = rows.map(|row| f32::from(row.stored_precision.or(row.spaced_as) >= Some(precision)));
    stats::mean(on_grid).is_some_and(|share| share > limits::ROWS_ON_GRID)
}
