//! The precision that the candidate is held to.

use serde::Serialize;

use super::baseline::{baseline_error, level, shows_noise};
use super::model;
use crate::measure::{Position, Side};
use crate::precision::Precision;
use crate::run::Basis;
use crate::selection::Selection;
use crate::{limits, stats};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, schemars::JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum PrecisionSource {
    Given,
    /// Stated by the golden or the candidate's file.
    Recorded,
    /// Inferred from the grid that the values lie on.
    StoredValues,
    /// Inferred from the size of the baseline's error.
    Baseline,
    /// Inferred from the size of the candidate's error.
    ErrorSize,
}

pub fn infer_precision(selection: &Selection) -> (Precision, PrecisionSource) {
    if let Some(precision) = selection.options.precision {
        return (precision, PrecisionSource::Given);
    }
    if let Some(precision) = recorded(selection) {
        return (precision, PrecisionSource::Recorded);
    }
    let (by_size, source) = by_size(selection);
    match stored_precision(selection) {
        Some(Precision::Bf16) => (Precision::Bf16, PrecisionSource::StoredValues),
        Some(stored) if source == PrecisionSource::Baseline && stored > by_size => {
            (stored, PrecisionSource::StoredValues)
        }
        Some(stored) => (by_size.max(stored), source),
        None => (by_size, source),
    }
}

fn recorded(selection: &Selection) -> Option<Precision> {
    let setup = selection.setup();
    let statements =
        [setup.reference.provenance.get("candidate_precision"), setup.candidate.provenance.get("precision")];
    statements.into_iter().flatten().find_map(|name| name.parse().ok())
}

/// By the size of the baseline's error, or else of the candidate's.
fn by_size(selection: &Selection) -> (Precision, PrecisionSource) {
    if let Some(precision) = finest_explaining(selection, baseline_error) {
        // A baseline between two precisions is still the measure, so it takes the finer one.
        let precision = if shows_noise(selection, precision) { precision } else { Precision::Fp32 };
        return (precision, PrecisionSource::Baseline);
    }
    if is_partly_fp32(selection) {
        return (Precision::Fp32, PrecisionSource::ErrorSize);
    }
    let precision = finest_explaining(selection, |position| Some(position.gap.error));
    (precision.unwrap_or(Precision::Fp32), PrecisionSource::ErrorSize)
}

/// Whether a good part of the run matches as only fp32 does, so that no coarser precision explains the rest.
fn is_partly_fp32(selection: &Selection) -> bool {
    let ratio =
        |position: &Position| position.gap.error / model::implied_error(selection.setup(), position, Precision::Fp32);
    let ratios = selection.sound().filter(|position| position.index > 0).map(ratio);
    let share =
        if selection.basis() == Basis::ActualToken { limits::FP32_SHARE_OF_LOGPROBS } else { limits::FP32_SHARE };
    stats::quantile(ratios, share).is_some_and(|ratio| ratio <= limits::FP32_ROOM * limits::INFERENCE_ROOM)
}

/// The finest unquantised precision that explains the typical error, or bf16. None where all errors are zero.
fn finest_explaining(selection: &Selection, error: fn(&Position) -> Option<f32>) -> Option<Precision> {
    for precision in [Precision::Fp32, Precision::Fp16] {
        if level(selection, precision, error)? <= model::widest_room(precision) * limits::INFERENCE_ROOM {
            return Some(precision);
        }
    }
    Some(Precision::Bf16)
}

/// The coarser grid of the two sides, where most rows of a side lie on one.
fn stored_precision(selection: &Selection) -> Option<Precision> {
    [Precision::Bf16, Precision::Fp16].into_iter().find(|&precision| {
        lies_on_grid(selection.sound().map(|position| &position.reference), precision)
            || lies_on_grid(selection.sound().map(|position| &position.candidate), precision)
    })
}

fn lies_on_grid<'a>(rows: impl Iterator<Item = &'a Side>, precision: Precision) -> bool {
    let on_grid = rows.map(|row| f32::from(row.stored_precision.or(row.spaced_as) >= Some(precision)));
    stats::mean(on_grid).is_some_and(|share| share > limits::ROWS_ON_GRID)
}
