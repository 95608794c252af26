//! Whether the floor can be believed. A baseline is a run like any other: it must have the reference's tokens, be
//! finite, be of a size that the precision explains, and have no shape of its own.

use super::doubts::{BaselineFault, Doubt};
use crate::floor::{Floor, PrecisionSource, baseline_sample, is_coarser_than};
use crate::measure::{Role, RunInfo, Setup};
use crate::routing::{Flips, Target, explain_by_flips, judge_with_flips};
use crate::selection::Selection;
use crate::{limits, stats};

pub fn doubt(selection: &Selection, floor: &Floor, flips: &Flips) -> Option<Doubt> {
    // Identical runs need no floor.
    if selection.is_identical() {
        return None;
    }
    let fault = other_tokens(selection)
        .or_else(|| not_finite(selection))
        .or_else(|| misleading(selection, floor, flips));
    fault.map(Doubt::Baseline)
}

fn other_tokens(selection: &Selection) -> Option<BaselineFault> {
    let mut sequences = selection.measurements.sequences.iter();
    sequences.find_map(|sequence| {
        Some(BaselineFault::OtherTokens {
            sequence: sequence.index,
            parting: sequence.baseline_parting?,
        })
    })
}

fn not_finite(selection: &Selection) -> Option<BaselineFault> {
    let row = selection.rows.iter().find(|row| row.position.baseline_is_broken)?;
    Some(BaselineFault::NotFinite {
        sequence: selection.sequence_number(row.sequence),
        position: row.position.index,
    })
}

fn misleading(selection: &Selection, floor: &Floor, flips: &Flips) -> Option<BaselineFault> {
    if !floor.is_measured() {
        return None;
    }
    if floor.source != PrecisionSource::Baseline && is_coarser_than(selection, floor.precision) {
        return Some(BaselineFault::Coarser);
    }
    let share_of_scale = stats::median(floor.sample.points.iter().map(|point| point.rms.noise / point.scale))?;
    if share_of_scale > limits::USELESS_BASELINE {
        return Some(BaselineFault::Useless);
    }
    // Two runs that agree far from the reference either share a fault, or show the reference's.
    if floor.noisy_baseline.is_some_and(|baseline| baseline.candidate_agrees) && !is_reference_model(selection.setup())
    {
        return Some(BaselineFault::SharesError);
    }
    let mut sample = baseline_sample(selection, floor);
    let judgement = judge_with_flips(selection, flips, Role::Baseline, Target::Logits, &mut sample);
    let failure = *judgement.failures().next()?;
    let may_be_flips = explain_by_flips(selection, flips, Role::Baseline, &sample, &judgement).is_some();
    (!may_be_flips).then_some(BaselineFault::Fails(failure))
}

/// Whether every baseline was recorded from the very model that gave the reference, and so has no fault of its own.
fn is_reference_model(setup: &Setup) -> bool {
    let making =
        |run: &RunInfo| ["transformers", "model", "revision", "adapter"].map(|key| run.provenance.get(key).cloned());
    let is_recorded = setup.reference.provenance.contains_key("transformers") && !setup.baselines.is_empty();
    is_recorded
        && setup
            .baselines
            .iter()
            .all(|baseline| making(baseline) == making(&setup.reference))
}
