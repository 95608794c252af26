//! Estimates a row's error over the whole vocabulary from two sketches.

use super::entries::Entries;
use super::figures::Comparison;
use super::grid::rounding;
use super::kernel::Sketcher;
use super::row::{Body, Row};
use super::stored::fingerprint;
use crate::stats;

/// A range whose signs nearly cancel says too little of a constant.
const LEAST_RANGE_BALANCE: f32 = 0.5;

pub fn weigh(comparison: &mut Comparison, reference: &Row, other: &Row, sketcher: &Sketcher, holds_vectors: bool) {
    let Some((left, right)) = reference.sketch(sketcher).zip(other.sketch(sketcher)) else {
        return;
    };
    // Scaled so that each range's sum is as large as one of its values.
    let scales: Vec<f32> = sketcher.ranges().map(|ids| (ids.len() as f32).sqrt().recip()).collect();
    let scaled =
        |sums: &mut dyn Iterator<Item = f32>| sums.zip(&scales).map(|(sum, scale)| sum * scale).collect::<Vec<_>>();
    let mut errors = scaled(&mut right.iter().zip(left.iter()).map(|(right, left)| right - left));
    let mut values = scaled(&mut left.iter().copied().take(errors.len()));
    let constant = scaled(&mut sketcher.balances().iter().copied().take(errors.len()));

    // A narrower vocabulary has another mean, so take out what a constant explains.
    let mut offset = other.summary.mean - reference.summary.mean;
    let counts_offset = holds_vectors || reference.counts_constant(other, sketcher.width());
    let shift = if counts_offset {
        -offset
    } else {
        projection(&errors, &constant)
    };
    errors
        .iter_mut()
        .zip(&constant)
        .for_each(|(error, constant)| *error -= shift * constant);
    offset += shift;
    let level = projection(&values, &constant);
    values
        .iter_mut()
        .zip(&constant)
        .for_each(|(value, constant)| *value -= level * constant);

    let gap = &mut comparison.gap;
    gap.error = stats::rms(errors.iter().copied()).unwrap_or(0.0);
    gap.slope = projection(&errors, &values);
    let widest_range = stats::max(errors.iter().map(|error| error.abs())).unwrap_or(0.0);
    gap.peak = Entries::listed(reference, other, false)
        .peak_about(offset)
        .max(widest_range);
    gap.rounding = rounding(&other.summary);
    if reference.values().and(other.values()).is_none() {
        // Another processor adds a sketch up in another order, so only the fingerprint can show equal rows.
        comparison.identical = gap.max_abs == 0.0 && row_fingerprint(reference) == row_fingerprint(other);
        if comparison.identical {
            (gap.error, gap.peak, gap.slope) = (0.0, 0.0, 0.0);
        }
        // KL is about half the variance of the error, and the unlisted tokens have the row's error.
        gap.kl = gap
            .kl
            .map(|kl| kl + (1.0 - comparison.kl_coverage) * (gap.error * gap.error / 2.0).min(gap.error));
    }
    comparison.spread = stats::rms(values).unwrap_or(0.0);
    comparison.entries = errors.len();
    // One broken range moves the mean of all. The median over ranges finds the constant that the sound ones share.
    let ratios = errors
        .iter()
        .zip(&constant)
        .filter(|(_, constant)| constant.abs() > LEAST_RANGE_BALANCE);
    let shared = stats::median(ratios.map(|(error, constant)| error / constant)).unwrap_or(0.0);
    comparison.range_errors = errors
        .iter()
        .zip(&constant)
        .map(|(error, constant)| error - shared * constant)
        .collect();
}

fn row_fingerprint(row: &Row) -> Option<[f32; 2]> {
    match &row.body {
        Body::Dense { values, .. } => Some(fingerprint(values)),
        Body::Sketched(record) => Some(record.fingerprint),
        Body::Partial { .. } => None,
    }
}

/// The multiple of `direction` that is nearest to `values`.
fn projection(values: &[f32], direction: &[f32]) -> f32 {
    let dot = |other: &[f32]| {
        direction
            .iter()
            .zip(other)
            .map(|(&a, &b)| f64::from(a) * f64::from(b))
            .sum::<f64>()
    };
    let length = dot(direction);
    if length > 0.0 {
        (dot(values) / length) as f32
    } else {
        0.0
    }
}
