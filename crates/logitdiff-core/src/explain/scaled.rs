//! The candidate is the reference times a constant. Its `change` is that constant minus one.

use super::case::{Case, Found};
use super::finding::{Scaled, ScaledPart, Shape};
use crate::judge::{Point, Test};
use crate::{limits, stats};

/// Errors are kept in f32, so what is left of one is only known to about this share of it.
const RESOLUTION: f32 = 6e-3;

pub fn find(case: &Case) -> Option<Found> {
    case.sample.allowance.slope?;
    let mut points: Vec<Point> = case
        .points()
        .iter()
        .filter(|point| point.spread > 0.0)
        .copied()
        .collect();
    let overall = fit(case, &points);
    let change = overall.or_else(|| {
        // A temperature may apply to generated positions only, or to some requests.
        points.retain(|point| case.is_loud(point));
        fit(case, &points).filter(|_| points.len() >= limits::FEW_POSITIONS)
    })?;

    let applies = |point: &Point| overall.is_some() || residual(point, change) < point.rms.error;
    let affected = || case.points().iter().filter(|point| applies(point));
    let part = if overall.is_some() {
        ScaledPart::All
    } else if affected().all(|point| point.is_generated) {
        ScaledPart::Generated
    } else {
        ScaledPart::Share(affected().count() as f32 / case.points().len() as f32)
    };
    let shape = Shape::Scaled(Scaled {
        scale: 1.0 + change,
        part,
        first_position: affected().map(|point| point.position).min(),
        sequences: case.sequence_numbers(affected()),
    });
    let rest = case.points().iter().map(|point| {
        if applies(point) {
            without_scale(point, change)
        } else {
            *point
        }
    });
    Some(Found {
        shape,
        rest: rest.collect(),
        remaining: None,
    })
}

/// The common slope of the difference, if it accounts for the error.
fn fit(case: &Case, points: &[Point]) -> Option<f32> {
    let median = |figure: &dyn Fn(&Point) -> f32| stats::median(points.iter().map(figure));
    let change = median(&|point| point.slope)?;
    let over_noise = median(&|point| change.abs() * point.spread / point.rms.noise)?;
    let is_clear = case.judgement.has(Test::Slope) || over_noise > limits::CLEAR_STEP;

    // A cap also bends each row's top tokens nearly straight, but by another slope in every row.
    let scatter = median(&|point| (point.slope - change).abs())?;
    let allowed_scatter = median(&scatter_by_chance)? + limits::SCALE_DRIFT * change.abs();
    let is_constant = scatter < allowed_scatter;

    let scaled_noise = |point: &Point| point.rms.noise * (1.0 + change.max(0.0));
    let before = median(&|point| point.rms.error.powi(2) - point.rms.noise.powi(2))?;
    let after = median(&|point| residual(point, change).powi(2) - scaled_noise(point).powi(2))?;
    let accounts = after <= (1.0 - limits::EXPLAINED_SHARE) * before.max(0.0) || !case.sample.allowance.judges_size;

    // Logits that are flat or unrelated also have a slope near -1, but do not follow the reference.
    let scale = 1.0 + change;
    let follows = median(&|point| residual(point, change) / point.spread)? < limits::SCALE_FOLLOWS * scale
        && scale > 2.0 * RESOLUTION;
    (is_clear && is_constant && accounts && follows).then_some(change)
}

fn scatter_by_chance(point: &Point) -> f32 {
    let averaging = (point.values as f32).sqrt().recip().max(limits::LEAST_SCALE_SCATTER);
    across(point) / point.spread * averaging
}

/// The part of a row's error that its own slope does not explain.
fn across(point: &Point) -> f32 {
    (point.rms.error.powi(2) * (1.0 - RESOLUTION * RESOLUTION) - (point.slope * point.spread).powi(2))
        .max(0.0)
        .sqrt()
}

/// The part that the common slope does not explain.
fn residual(point: &Point, change: f32) -> f32 {
    let along = ((point.slope - change).abs() - RESOLUTION * change.abs()).max(0.0) * point.spread;
    across(point).hypot(along)
}

fn without_scale(point: &Point, change: f32) -> Point {
    let mut left = Point {
        slope: point.slope - change,
        top: None,
        offset: None,
        ..*point
    };
    // Scaling rounded values rounds them once more, which is no second fault.
    let error = residual(point, change) / (1.0 + change).max(1.0);
    let without_rounding = (error * error - point.rms.shared_variance).max(0.0).sqrt();
    left.rms.error = without_rounding
        .max(point.rms.noise.min(error))
        .max(point.rms.noise / 2.0);
    left.peak.error = point.peak.noise * left.rms.error / point.rms.noise;
    left
}
