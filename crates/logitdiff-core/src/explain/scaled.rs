//! The candidate is the reference times a constant, as with a temperature or a lost logit scale.
//!
//! Each row has a slope: that of its difference against the reference's values. A scale gives every row the same
//! slope, `change = scale - 1`, which is estimated by their median. With `spread` the standard deviation of the
//! reference's row, the error that this leaves is
//!
//! ```text
//! residual² = error² - (slope spread)² + ((slope - change) spread)²
//! ```
//!
//! For example, a temperature of 0.8 is a scale of 1.25. A row with a spread of 3 and a slope of 0.25 has an error of
//! at least 0.75. If its error is 0.752, the residual is about 0.05, which bf16's noise explains.

use super::failure::{Explained, Failure};
use super::finding::{Scaled, ScaledPart, Shape};
use crate::judge::{Point, Test};
use crate::{limits, stats};

/// Errors are kept in f32, so what is left of one is only known to about this share of it.
const RESOLUTION: f32 = 6e-3;

pub fn find(failure: &Failure) -> Option<Explained> {
    let rows_have_slopes = failure.sample.settings.slope.is_some();
    if !rows_have_slopes {
        return None;
    }
    let mut points = failure.points().to_vec();
    points.retain(|point| point.spread > 0.0);
    let change_of_all = fit(failure, &points);
    let change = match change_of_all {
        Some(change) => change,
        None => fit_loud_points(failure, &points)?,
    };

    let (mut scaled, mut rest) = (Vec::new(), Vec::new());
    for point in failure.points() {
        if change_of_all.is_some() || residual(point, change) < point.rms.error {
            scaled.push(point);
            rest.push(without_scale(point, change));
        } else {
            rest.push(*point);
        }
    }
    let part = if change_of_all.is_some() {
        ScaledPart::All
    } else if scaled.iter().all(|point| point.is_generated) {
        ScaledPart::Generated
    } else {
        ScaledPart::Share(scaled.len() as f32 / rest.len() as f32)
    };
    let shape = Shape::Scaled(Scaled {
        scale: 1.0 + change,
        part,
        first_position: scaled.iter().map(|point| point.position).min(),
        sequences: failure.sequence_numbers(scaled),
    });
    Some(Explained::new(shape, rest))
}

/// A temperature may apply only to generated positions, or to some requests.
fn fit_loud_points(failure: &Failure, points: &[Point]) -> Option<f32> {
    let loud = failure.loud_among(points);
    if loud.len() < limits::FEW_POSITIONS {
        return None;
    }
    fit(failure, &loud)
}

/// The common slope of these points, if it accounts for their error.
fn fit(failure: &Failure, points: &[Point]) -> Option<f32> {
    let change = median_of(points, |point| point.slope);
    let holds = !points.is_empty()
        && stands_out_of_noise(failure, points, change)
        && is_same_in_all_rows(points, change)
        && (explains_most_error(points, change) || !failure.sample.settings.judges_size)
        && follows_reference(points, change);
    holds.then_some(change)
}

fn median_of(points: &[Point], figure: impl Fn(&Point) -> f32) -> f32 {
    stats::median(points.iter().map(figure)).unwrap_or(f32::NAN)
}

fn stands_out_of_noise(failure: &Failure, points: &[Point], change: f32) -> bool {
    let over_noise = median_of(points, |point| change.abs() * point.spread / point.rms.noise);
    failure.judgement.has(Test::Slope) || over_noise > limits::CLEAR_STEP
}

/// A soft cap also bends each row's top tokens nearly straight, but by another slope in every row.
fn is_same_in_all_rows(points: &[Point], change: f32) -> bool {
    let scatter = median_of(points, |point| (point.slope - change).abs());
    scatter < median_of(points, slope_scatter_by_chance) + limits::SCALE_DRIFT * change.abs()
}

/// Compares the variance above the noise, before the scale is taken out and after.
fn explains_most_error(points: &[Point], change: f32) -> bool {
    // A scale over 1 enlarges the noise too.
    let noise_scale = 1.0 + change.max(0.0);
    let before = median_of(points, |point| point.rms.error.powi(2) - point.rms.noise.powi(2));
    let after = median_of(points, |point| {
        residual(point, change).powi(2) - (point.rms.noise * noise_scale).powi(2)
    });
    after <= (1.0 - limits::EXPLAINED_SHARE) * before.max(0.0)
}

/// Logits that are flat or unrelated have a slope near -1, and are no scaled copy.
fn follows_reference(points: &[Point], change: f32) -> bool {
    let scale = 1.0 + change;
    let relative_residual = median_of(points, |point| residual(point, change) / point.spread);
    relative_residual < limits::SCALE_FOLLOWS * scale && scale > 2.0 * RESOLUTION
}

fn slope_scatter_by_chance(point: &Point) -> f32 {
    let averaging = (point.values as f32).sqrt().recip().max(limits::LEAST_SCALE_SCATTER);
    error_beside_slope(point) / point.spread * averaging
}

/// The part of a row's error that its own slope does not explain.
fn error_beside_slope(point: &Point) -> f32 {
    let certain_variance = point.rms.error.powi(2) * (1.0 - RESOLUTION * RESOLUTION);
    let variance_of_slope = (point.slope * point.spread).powi(2);
    (certain_variance - variance_of_slope).max(0.0).sqrt()
}

/// The part of a row's error that the common slope does not explain.
fn residual(point: &Point, change: f32) -> f32 {
    let own_slope = ((point.slope - change).abs() - RESOLUTION * change.abs()).max(0.0);
    error_beside_slope(point).hypot(own_slope * point.spread)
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
