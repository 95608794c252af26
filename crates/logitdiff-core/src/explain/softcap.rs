//! One side is `cap * tanh(other / cap)`.

use super::{Case, Explanation, left_with, sampled};
use crate::judge::Point;
use crate::limits::CAP_MISFIT;
use crate::measure::Position;
use crate::measure::kernel::is_number;
use crate::report::body::{Finding, Pattern};
use crate::stats;
use crate::wording::number;

const FITTED_ROWS: usize = 128;
const CAPS: [f64; 2] = [1.0, 2000.0];

/// The reference's and the candidate's stored values for the same tokens.
type Pairs = Vec<[f64; 2]>;

fn pairs(position: &Position) -> Pairs {
    let top = position.reference.top().iter().map(|entry| entry.value).zip(position.at_reference_top);
    let all = top.chain(position.reference.probes.into_iter().zip(position.candidate.probes));
    all.filter(|&(left, right)| is_number(left) && is_number(right))
        .map(|(left, right)| [left.into(), right.into()])
        .collect()
}

/// Predicts one side from the other, which must hold logits, since a cap does not commute with a constant.
#[derive(Clone, Copy)]
struct Model {
    /// The side that is capped, and the side that is predicted from: 0 for the reference, 1 for the candidate.
    capped: usize,
    known: usize,
    /// Whether each row may differ by a constant.
    centred: bool,
}

impl Model {
    fn predict(&self, cap: f64) -> impl Fn(f64) -> f64 + use<> {
        let inverse = self.capped == self.known;
        move |value| cap * if inverse { (value / cap).clamp(-0.9999, 0.9999).atanh() } else { (value / cap).tanh() }
    }

    fn residual(&self, row: &Pairs, predict: &impl Fn(f64) -> f64) -> f32 {
        let misses = row.iter().map(|pair| (pair[1 - self.known] - predict(pair[self.known])) as f32);
        if self.centred { stats::deviation(misses) } else { stats::rms(misses) }.unwrap_or(0.0)
    }

    /// The mean squared miss without the worst tenth of the rows, where another fault may lie.
    fn misfit(&self, rows: &[Pairs], predict: impl Fn(f64) -> f64) -> f32 {
        let mut misses: Vec<f32> = rows.iter().map(|row| self.residual(row, &predict).powi(2)).collect();
        misses.sort_by(f32::total_cmp);
        stats::mean(misses[..misses.len() - misses.len() / 10].iter().copied()).unwrap_or(0.0)
    }

    fn best_scale_misfit(&self, rows: &[Pairs]) -> f32 {
        minimise([1e-3, 1e3], |scale| self.misfit(rows, |value| scale * value)).1
    }

    /// The cap and its misfit, if it accounts for the error, and better than a constant factor does.
    fn fit(&self, rows: &[Pairs], noise: f32) -> Option<(f64, f32)> {
        let (cap, own_misfit) = minimise(CAPS, |cap| self.misfit(rows, self.predict(cap)));
        let centred = Self { centred: true, ..*self };
        let (misfit, unexplained) = (centred.misfit(rows, self.predict(cap)), centred.misfit(rows, |value| value));
        let accounts = misfit < (CAP_MISFIT * unexplained + 3.0 * noise * noise).min(0.5 * unexplained);
        let beats_scale = || match misfit / centred.best_scale_misfit(rows) {
            ..0.7 => true,
            // Logits far past the cap are all but flat, and only their level shows it.
            ..1.5 => !self.centred && own_misfit < 0.1 * self.best_scale_misfit(rows),
            _ => false,
        };
        let clipped = |limit: f64| move |value: f64| value.clamp(-limit, limit);
        let is_hard_clip = || minimise(CAPS, |limit| centred.misfit(rows, clipped(limit))).1 < 0.5 * misfit;
        (accounts && beats_scale() && !is_hard_clip()).then_some((cap, misfit))
    }
}

/// Searches ever finer grids, on a logarithmic scale.
fn minimise([mut low, mut high]: [f64; 2], misfit: impl Fn(f64) -> f32) -> (f64, f32) {
    const STEPS: i32 = 10;
    let mut best = (low, f32::INFINITY);
    for _ in 0..11 {
        let step = (high / low).powf(1.0 / f64::from(STEPS));
        let tried = (0..=STEPS).map(|index| low * step.powi(index)).map(|value| (value, misfit(value)));
        best = tried.fold(best, |best, next| if next.1 < best.1 { next } else { best });
        (low, high) = (best.0 / step, best.0 * step);
    }
    best
}

pub fn explain(case: &Case) -> Option<Explanation> {
    let position = |point: &Point| case.judged.position(point);
    let rows: Vec<Pairs> =
        sampled(case.points(), FITTED_ROWS).map(|point| pairs(position(point))).filter(|row| row.len() > 3).collect();
    rows.first()?;
    let first = position(case.points().first()?);
    let is_raw = [!first.reference.normalised, !first.candidate.normalised];
    let noise = stats::median(case.points().iter().map(|point| point.error.noise))?;
    let models = [1, 0].into_iter().flat_map(|capped| {
        let known = if is_raw[1 - capped] { 1 - capped } else { capped };
        let centrings =
            [false, true].into_iter().filter(move |&centred| is_raw[known] && (centred || is_raw[1 - known]));
        centrings.map(move |centred| Model { capped, known, centred })
    });
    let (model, (cap, misfit)) = models.filter_map(|model| Some((model, model.fit(&rows, noise)?))).next()?;

    let centred = Model { centred: true, ..model };
    let left = |point: &Point| left_with(point, centred.residual(&pairs(position(point)), &model.predict(cap)));
    let [capped, other] = if model.capped == 1 { ["candidate", "reference"] } else { ["reference", "candidate"] };
    let cap_text = number(cap);
    let finding = Finding {
        cap: Some(cap as f32),
        ..Finding::new(
            Pattern::Softcapped,
            format!("only the {capped} caps its logits, at {cap_text}"),
            format!("The {capped} is {cap_text} * tanh({other} / {cap_text})."),
            "the final logit soft cap in both configurations",
        )
    };
    Some(Explanation {
        finding,
        rest: case.points().iter().map(left).collect(),
        remaining: Some(misfit.sqrt() / noise),
    })
}
