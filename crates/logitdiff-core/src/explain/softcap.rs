//! One side has a soft cap on its logits, as Gemma 2 does, and the other lacks it.
//!
//! ```text
//! capped = cap tanh(uncapped / cap)
//! ```
//!
//! With a cap of 30, logits of 3, 15 and 30 become 2.99, 13.86 and 22.85. So the error is in the top tokens. The cap is
//! fitted by least squares to the values that were kept of some rows. It is accepted if it leaves little of the error,
//! and less than a constant factor or a hard clip would.

use std::ops::RangeInclusive;

use super::failure::{Explained, Failure, with_error};
use super::finding::{Capped, Shape};
use super::matching::evenly_spread;
use crate::judge::Point;
use crate::measure::{KeptValue, Position};
use crate::{limits, stats};

/// A bound on the work of a fit.
const FITTED_ROWS: usize = 128;
/// The constant factors that are tried as a rival to the cap.
const SCALES: RangeInclusive<f64> = 1e-3..=1e3;

/// The values that were kept of one position.
type Row = Vec<KeptValue>;

pub fn find(failure: &Failure) -> Option<Explained> {
    let mut rows = Vec::new();
    for point in evenly_spread(failure.points(), FITTED_ROWS) {
        let row = row_of(failure, point);
        if row.len() >= limits::FEW_VALUES as usize {
            rows.push(row);
        }
    }
    if rows.is_empty() {
        return None;
    }
    let noise = stats::median(failure.points().iter().map(|point| point.rms.noise))?;
    for regression in possible_regressions(failure.selection.position(&failure.points()[0])) {
        if let Some(fit) = regression.fit_cap(&rows, noise) {
            return Some(describe(failure, regression, &fit).leaving(fit.misfit.sqrt() / noise));
        }
    }
    None
}

fn row_of(failure: &Failure, point: &Point) -> Row {
    let position = failure.selection.position(point);
    let at_fixed_ids = position.fixed_id_values(failure.selection.setup().sketch_width);
    position.top_values().chain(at_fixed_ids).collect()
}

fn describe(failure: &Failure, regression: Regression, fit: &Fit) -> Explained {
    let mut rest = Vec::new();
    for point in failure.points() {
        let row = row_of(failure, point);
        let residual = regression.centred().residual(&row, Curve::SoftCap, fit.parameter);
        rest.push(with_error(point, residual));
    }
    let shape = Shape::Capped(Capped {
        cap: fit.parameter,
        in_candidate: regression.candidate_is_capped,
    });
    Explained::new(shape, rest)
}

/// A way to predict one side from the other. The side that predicts must hold logits: a logprob is a logit minus an
/// unknown constant, and the cap depends on that constant.
#[derive(Clone, Copy)]
struct Regression {
    candidate_is_capped: bool,
    predicts_from_candidate: bool,
    /// Whether each predicted row may be off by a constant.
    is_centred: bool,
}

/// The regressions that the two sides' units allow, the strictest first.
fn possible_regressions(position: &Position) -> Vec<Regression> {
    let candidate_has_logits = !position.candidate.normalised;
    let reference_has_logits = !position.reference.normalised;
    let mut regressions = Vec::new();
    for candidate_is_capped in [true, false] {
        // Predict from the uncapped side where it has logits, since undoing a cap magnifies the noise.
        let predicts_from_candidate = if candidate_is_capped {
            !reference_has_logits
        } else {
            candidate_has_logits
        };
        let regression = Regression {
            candidate_is_capped,
            predicts_from_candidate,
            is_centred: false,
        };
        if candidate_has_logits && reference_has_logits {
            regressions.push(regression);
        }
        if candidate_has_logits || reference_has_logits {
            regressions.push(regression.centred());
        }
    }
    regressions
}

/// A function of one parameter that may turn one side's values into the other's.
#[derive(Clone, Copy)]
enum Curve {
    SoftCap,
    Scale,
    HardClip,
}

struct Fit {
    parameter: f64,
    /// The mean squared residual.
    misfit: f32,
}

impl Regression {
    fn centred(self) -> Self {
        Self {
            is_centred: true,
            ..self
        }
    }

    /// The cap, if it accounts for the error, and does so better than its rivals.
    fn fit_cap(self, rows: &[Row], noise: f32) -> Option<Fit> {
        let cap = self.best_fit(rows, Curve::SoftCap, limits::CAPS).parameter;
        let centred = self.centred();
        let misfit = centred.misfit(rows, Curve::SoftCap, cap);
        let misfit_without_cap = centred.misfit(rows, Curve::Scale, 1.0);
        let allowed = limits::CAP_MISFIT * misfit_without_cap + limits::CAP_NOISE_ROOM * noise * noise;
        let holds = misfit < allowed.min(misfit_without_cap / 2.0)
            && misfit < limits::CAP_OVER_SCALE * centred.best_fit(rows, Curve::Scale, SCALES).misfit
            && misfit <= 2.0 * centred.best_fit(rows, Curve::HardClip, limits::CAPS).misfit;
        holds.then_some(Fit { parameter: cap, misfit })
    }

    /// Searches ever finer grids of the parameter, on a logarithmic scale.
    fn best_fit(self, rows: &[Row], curve: Curve, range: RangeInclusive<f64>) -> Fit {
        const GRIDS: usize = 11;
        const STEPS: i32 = 10;
        let (mut low, mut high) = range.into_inner();
        let mut best = Fit {
            parameter: low,
            misfit: f32::INFINITY,
        };
        for _ in 0..GRIDS {
            let step = (high / low).powf(1.0 / f64::from(STEPS));
            for index in 0..=STEPS {
                let parameter = low * step.powi(index);
                let misfit = self.misfit(rows, curve, parameter);
                if misfit < best.misfit {
                    best = Fit { parameter, misfit };
                }
            }
            (low, high) = (best.parameter / step, best.parameter * step);
        }
        best
    }

    fn misfit(self, rows: &[Row], curve: Curve, parameter: f64) -> f32 {
        let squares = rows.iter().map(|row| self.residual(row, curve, parameter).powi(2));
        stats::mean(squares).unwrap_or(0.0)
    }

    /// The RMS of what the prediction misses in one row.
    fn residual(self, row: &Row, curve: Curve, parameter: f64) -> f32 {
        let misses = row.iter().map(|value| self.miss(value, curve, parameter));
        let residual = if self.is_centred {
            stats::deviation(misses)
        } else {
            stats::rms(misses)
        };
        residual.unwrap_or(0.0)
    }

    fn miss(self, value: &KeptValue, curve: Curve, parameter: f64) -> f32 {
        /// Rounding can put a capped value on the cap, whose inverse is infinite.
        const NEARLY_ONE: f64 = 0.9999;
        let (known, observed) = if self.predicts_from_candidate {
            (f64::from(value.candidate), f64::from(value.reference))
        } else {
            (f64::from(value.reference), f64::from(value.candidate))
        };
        let known_is_capped = self.candidate_is_capped == self.predicts_from_candidate;
        let predicted = match curve {
            Curve::SoftCap if known_is_capped => parameter * (known / parameter).clamp(-NEARLY_ONE, NEARLY_ONE).atanh(),
            Curve::SoftCap => parameter * (known / parameter).tanh(),
            Curve::Scale => parameter * known,
            Curve::HardClip => known.clamp(-parameter, parameter),
        };
        (observed - predicted) as f32
    }
}
