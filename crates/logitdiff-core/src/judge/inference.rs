//! The precision that the candidate is held to, where the user has not said.

use serde::Serialize;

use super::judged::Judged;
use crate::measure::{Position, Side};
use crate::run::Basis;
use crate::{Precision, limits, stats};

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

impl Judged<'_> {
    pub fn precision(&self) -> (Precision, PrecisionSource) {
        let setup = &self.measurements.setup;
        let stated = [(&setup.reference, "candidate_precision"), (&setup.candidate, "precision")];
        let recorded = stated.iter().find_map(|(run, key)| run.provenance.get(*key)?.parse().ok());
        if let Some(precision) = self.options.precision {
            return (precision, PrecisionSource::Given);
        } else if let Some(precision) = recorded {
            return (precision, PrecisionSource::Recorded);
        }
        let (by_size, source) = match self.finest_explaining(|position| Some(position.noise?.error)) {
            // A baseline between two precisions is still the measure, so it takes the finer one.
            Some(precision) if self.baseline_shows_noise(precision) => (precision, PrecisionSource::Baseline),
            Some(_) => (Precision::Fp32, PrecisionSource::Baseline),
            None if self.partly_fp32() => (Precision::Fp32, PrecisionSource::ErrorSize),
            None => (
                self.finest_explaining(|position| Some(position.gap.error)).unwrap_or(Precision::Fp32),
                PrecisionSource::ErrorSize,
            ),
        };
        match self.stored_precision() {
            Some(Precision::Bf16) => (Precision::Bf16, PrecisionSource::StoredValues),
            Some(stored) if source == PrecisionSource::Baseline && stored > by_size => {
                (stored, PrecisionSource::StoredValues)
            }
            stored => (by_size.max(stored.unwrap_or(by_size)), source),
        }
    }

    /// Whether a good part of the run matches as only fp32 does, so that no coarser precision explains the rest.
    fn partly_fp32(&self) -> bool {
        let ratios = self
            .sound()
            .filter(|position| position.index > 0)
            .map(|position| position.gap.error / self.implied(position, Precision::Fp32));
        // A near-certain token's logprob is all but exact in any precision.
        let share = if self.basis() == Basis::ActualToken { 0.75 } else { 0.25 };
        stats::quantile(ratios, share).is_some_and(|ratio| ratio <= limits::FP32_ROOM * limits::INFERENCE_ROOM)
    }

    /// The finest unquantised precision that explains the typical error, or bf16. None where all errors are zero.
    fn finest_explaining(&self, error: impl Fn(&Position) -> Option<f32> + Copy) -> Option<Precision> {
        for (precision, room) in [(Precision::Fp32, limits::FP32_ROOM), (Precision::Fp16, 1.0)] {
            if self.level(precision, error)? <= room * limits::INFERENCE_ROOM {
                return Some(precision);
            }
        }
        Some(Precision::Bf16)
    }

    /// The median ratio of the errors that are not zero to what `precision` implies.
    fn level(&self, precision: Precision, error: impl Fn(&Position) -> Option<f32>) -> Option<f32> {
        let ratio = |position| Some(error(position).filter(|&error| error > 0.0)? / self.implied(position, precision));
        stats::median(self.sound().filter_map(ratio))
    }

    /// Where the baseline's error is beyond what `precision` usually gives: by what factor, and whether the candidate
    /// lies close to it.
    pub fn loud_baseline(&self, precision: Precision) -> Option<(f32, bool)> {
        let level = self.level(precision, |position| Some(position.noise?.error))?;
        let room = if precision == Precision::Fp32 { limits::FP32_ROOM } else { 1.0 };
        let share = stats::median(self.positions().filter_map(|position| position.from_baseline));
        (level > room * limits::ASSUMED.least[0]).then(|| (level, share.is_some_and(|share| share < limits::AGREEMENT)))
    }

    /// The coarser grid of the two sides, where most rows of a side lie on one.
    fn stored_precision(&self) -> Option<Precision> {
        let sides: [fn(&Position) -> &Side; 2] = [|position| &position.reference, |position| &position.candidate];
        let holds = |&precision: &Precision| {
            let share = |side: &fn(&Position) -> &Side| {
                stats::mean(
                    self.sound()
                        .map(side)
                        .map(|side| f32::from(side.stored_precision.or(side.spaced_as) >= Some(precision))),
                )
            };
            sides.iter().any(|side| share(side) > Some(0.75))
        };
        [Precision::Bf16, Precision::Fp16].into_iter().find(holds)
    }
}
