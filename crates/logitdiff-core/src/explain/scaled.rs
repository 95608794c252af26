//! The candidate is the reference times a constant.

use super::{Case, Explanation};
use crate::judge::{Point, Test};
use crate::limits::EXPLAINED_SHARE;
use crate::report::body::{Finding, Pattern};
use crate::stats;
use crate::wording::percent;

/// Errors are kept in f32, so what is left of one is only known to about this share of it.
const RESOLUTION: f32 = 6e-3;

pub fn explain(case: &Case) -> Option<Explanation> {
    case.sample.allowance.slope?;
    let all: Vec<Point> = case.points().iter().filter(|point| point.spread > 0.0).copied().collect();
    let (change, partly) = match fit(case, &all) {
        Some(change) => (change, false),
        // A temperature may apply to generated positions only, or to some requests.
        None => {
            let loud: Vec<Point> = all.iter().filter(|point| case.is_loud(point)).copied().collect();
            (fit(case, &loud).filter(|_| loud.len() >= 8)?, true)
        }
    };
    let applies = |point: &&Point| !partly || residual(point, change) < point.error.error;
    let affected = || case.points().iter().filter(applies);
    let rest = case.points().iter().map(|point| if applies(&point) { without_scale(point, change) } else { *point });

    let (scale, temperature) = (1.0 + change, 1.0 / (1.0 + change));
    let first_position = affected().map(|point| point.position).min();
    let extent = match partly {
        true if affected().all(|point| point.generated) => " at generated positions".to_owned(),
        true => format!(" at {} of the positions", percent(affected().count() as f32 / case.points().len() as f32)),
        false => String::new(),
    };
    let finding = Finding {
        scale: Some(scale),
        temperature: Some(temperature),
        first_position,
        sequences: case.sequence_numbers(affected()),
        ..Finding::new(
            Pattern::Scaled,
            format!("the logits are {scale:.4} times the reference's, a temperature of {temperature:.3}"),
            format!("The candidate is the reference times {scale:.4}{extent}."),
            "logprobs taken after the temperature, a missing logit scale, or the final norm",
        )
    };
    Some(Explanation { finding, rest: rest.collect(), remaining: None })
}

/// The common slope of the difference, if it accounts for the error.
fn fit(case: &Case, points: &[Point]) -> Option<f32> {
    let median = |figure: &dyn Fn(&Point) -> f32| stats::median(points.iter().map(figure));
    let change = median(&|point| point.slope)?;
    // A cap also bends each row's top tokens nearly straight, but by another slope in every row.
    let scatter = median(&|point| (point.slope - change).abs())?;
    let by_chance = |point: &Point| across(point) / point.spread * (1.2 / (point.entries as f32).sqrt()).max(0.35);
    let is_constant = scatter < (median(&by_chance)? + 0.03 * change.abs()).min(0.4 * change.abs());
    let noise = |point: &Point| point.error.noise * (1.0 + change.max(0.0));
    let above_noise = median(&|point| point.error.error.powi(2) - point.error.noise.powi(2))?;
    let left = median(&|point| residual(point, change).powi(2) - (1.2 * noise(point)).powi(2))?;
    let is_clear = case.judgement.alarms.iter().any(|alarm| alarm.test == Test::Slope)
        || median(&|point| change.abs() * point.spread / point.error.noise)? > 2.0;
    let accounts = left <= (1.0 - EXPLAINED_SHARE) * above_noise.max(0.0) || !case.sample.allowance.judges_size;
    // Logits that are flat or unrelated also have a slope near -1, but do not follow the reference.
    let follows = median(&|point| residual(point, change) / point.spread)? < 0.3 * (1.0 + change)
        && 1.0 + change > 2.0 * RESOLUTION;
    (is_clear && follows && is_constant && accounts).then_some(change)
}

/// The part of a row's error that its own slope does not explain.
fn across(point: &Point) -> f32 {
    (point.error.error.powi(2) * (1.0 - RESOLUTION * RESOLUTION) - (point.slope * point.spread).powi(2)).max(0.0).sqrt()
}

fn residual(point: &Point, change: f32) -> f32 {
    let along = ((point.slope - change).abs() - RESOLUTION * change.abs()).max(0.0) * point.spread;
    across(point).hypot(along)
}

fn without_scale(point: &Point, change: f32) -> Point {
    let mut left = Point { slope: point.slope - change, top: None, ..*point };
    // Scaling rounded values rounds them once more, which is no second fault.
    let error = residual(point, change) / (1.0 + change).max(1.0);
    let once_more = (error * error - point.error.shared).max(0.0).sqrt();
    left.error.error = once_more.max(point.error.noise.min(error)).max(point.error.noise / 2.0);
    left.peak.error = point.peak.noise * left.error.error / point.error.noise;
    left
}
