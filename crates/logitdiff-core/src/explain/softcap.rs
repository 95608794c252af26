//! One side is `cap * tanh(other / cap)`.

use std::ops::RangeInclusive;

use super::case::{Case, Found, left_with, sampled};
use super::finding::{Capped, Shape};
use crate::judge::Point;
use crate::measure::{KeptValue, Position};
use crate::{limits, stats};

const FITTED_ROWS: usize = 128;

type Row = Vec<KeptValue>;

pub fn find(case: &Case) -> Option<Found> {
    let row_of = |point: &Point| -> Row {
        let position = case.selection.position(point);
        position
            .top_values()
            .chain(position.fixed_id_values(case.selection.setup().sketch_width))
            .collect()
    };
    let rows = sampled(case.points(), FITTED_ROWS).map(row_of);
    let rows: Vec<Row> = rows.filter(|row| row.len() >= limits::FEW_VALUES as usize).collect();
    if rows.is_empty() {
        return None;
    }
    let noise = stats::median(case.points().iter().map(|point| point.rms.noise))?;
    let models = models(case.selection.position(case.points().first()?));
    let (model, fit) = models
        .into_iter()
        .find_map(|model| Some((model, model.fit(&rows, noise)?)))?;

    let left = |point: &Point| {
        left_with(
            point,
            model
                .centred()
                .residual(&row_of(point), &model.predictor(fit.parameter)),
        )
    };
    Some(Found {
        shape: Shape::Capped(Capped {
            cap: fit.parameter,
            in_candidate: model.candidate_is_capped,
        }),
        rest: case.points().iter().map(left).collect(),
        remaining: Some(fit.misfit.sqrt() / noise),
    })
}

/// Predicts one side from the other, which must hold logits, since a cap does not commute with a constant.
#[derive(Clone, Copy)]
struct Model {
    candidate_is_capped: bool,
    predicts_from_candidate: bool,
    /// Whether each row may differ by a constant.
    is_centred: bool,
}

/// The models that the two sides' units allow, the strictest first.
fn models(position: &Position) -> Vec<Model> {
    let holds_logits = |is_candidate: bool| {
        !if is_candidate {
            &position.candidate
        } else {
            &position.reference
        }
        .normalised
    };
    let mut models = Vec::new();
    for candidate_is_capped in [true, false] {
        let uncapped_side = !candidate_is_capped;
        let predicts_from_candidate = if holds_logits(uncapped_side) {
            uncapped_side
        } else {
            candidate_is_capped
        };
        let model = Model {
            candidate_is_capped,
            predicts_from_candidate,
            is_centred: false,
        };
        if holds_logits(true) && holds_logits(false) {
            models.push(model);
        }
        if holds_logits(predicts_from_candidate) {
            models.push(model.centred());
        }
    }
    models
}

struct Fit {
    parameter: f64,
    misfit: f32,
}

impl Model {
    fn centred(self) -> Self {
        Self {
            is_centred: true,
            ..self
        }
    }

    /// The cap, if it accounts for the error, and better than a constant factor or a hard clip does.
    fn fit(self, rows: &[Row], noise: f32) -> Option<Fit> {
        let own = minimise(limits::CAPS, |cap| self.misfit(rows, self.predictor(cap)));
        let misfit = self.centred().misfit(rows, self.predictor(own.parameter));
        let unexplained = self.centred().misfit(rows, |value| value);
        let allowed =
            (limits::CAP_MISFIT * unexplained + limits::CAP_NOISE_ROOM * noise * noise).min(unexplained / 2.0);
        let holds = misfit < allowed && self.beats_scale(rows, misfit) && !self.is_hard_clip(rows, misfit);
        holds.then_some(Fit {
            parameter: own.parameter,
            misfit,
        })
    }

    fn beats_scale(self, rows: &[Row], cap_misfit: f32) -> bool {
        const SCALES: RangeInclusive<f64> = 1e-3..=1e3;
        let scale = minimise(SCALES, |scale| self.centred().misfit(rows, |value| scale * value));
        cap_misfit < limits::CAP_OVER_SCALE * scale.misfit
    }

    fn is_hard_clip(self, rows: &[Row], cap_misfit: f32) -> bool {
        let clip = minimise(limits::CAPS, |limit| {
            self.centred().misfit(rows, |value| value.clamp(-limit, limit))
        });
        clip.misfit < cap_misfit / 2.0
    }

    fn predictor(self, cap: f64) -> impl Fn(f64) -> f64 + use<> {
        /// Rounding can put a capped value on the cap, whose inverse is infinite.
        const NEARLY_ONE: f64 = 0.9999;
        let is_inverse = self.candidate_is_capped == self.predicts_from_candidate;
        move |value| {
            cap * if is_inverse {
                (value / cap).clamp(-NEARLY_ONE, NEARLY_ONE).atanh()
            } else {
                (value / cap).tanh()
            }
        }
    }

    /// The mean squared miss.
    fn misfit(self, rows: &[Row], predict: impl Fn(f64) -> f64) -> f32 {
        stats::mean(rows.iter().map(|row| self.residual(row, &predict).powi(2))).unwrap_or(0.0)
    }

    fn residual(self, row: &Row, predict: &impl Fn(f64) -> f64) -> f32 {
        let misses = row.iter().map(|value| {
            let (known, other) = if self.predicts_from_candidate {
                (value.candidate, value.reference)
            } else {
                (value.reference, value.candidate)
            };
            (f64::from(other) - predict(known.into())) as f32
        });
        if self.is_centred {
            stats::deviation(misses)
        } else {
            stats::rms(misses)
        }
        .unwrap_or(0.0)
    }
}

/// Searches ever finer grids, on a logarithmic scale.
fn minimise(range: RangeInclusive<f64>, misfit_at: impl Fn(f64) -> f32) -> Fit {
    const GRIDS: usize = 11;
    const STEPS: i32 = 10;
    let (mut low, mut high) = range.into_inner();
    let mut best = Fit {
        parameter: low,
        misfit: f32::INFINITY,
    };
    for _ in 0..GRIDS {
        let step = (high / low).powf(1.0 / f64::from(STEPS));
        for parameter in (0..=STEPS).map(|index| low * step.powi(index)) {
            let misfit = misfit_at(parameter);
            if misfit < best.misfit {
                best = Fit { parameter, misfit };
            }
        }
        (low, high) = (best.parameter / step, best.parameter * step);
    }
    best
}
