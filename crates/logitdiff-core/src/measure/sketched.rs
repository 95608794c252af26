//! What is a row's error over the whole vocabulary, where a golden keeps only a sketch of the reference?
//!
//! A **sketch** cuts the vocabulary into 256 ranges, and sums each range's values under fixed random signs. Two
//! sketches differ by the sketch of the rows' difference. Because of the signs, the square of such a sum is on average
//! the sum of the squares that went into it. So, for ranges of n ids,
//!
//! ```text
//! a range's error = (the row's sum − the reference's sum) / √n          error = the RMS of those over the ranges
//! ```
//!
//! For example, 128,000 ids give ranges of 500. If every logit is off by a random 0.06, two sums differ by about
//! 0.06 × √500 = 1.34, and a range's error is about 0.06. The RMS of 256 of them is right to about 1/√512, or 4.4%.

use super::entries::Entries;
use super::figures::Comparison;
use super::grid::rounding;
use super::kernel::Sketcher;
use super::row::{Body, Row};
use super::stored::fingerprint;
use crate::stats;

/// A range whose signs nearly cancel says too little of a constant. This is the least size of their scaled sum.
const LEAST_RANGE_BALANCE: f32 = 0.5;

/// Sets the figures of `comparison` from the two rows' sketches.
pub fn estimate(comparison: &mut Comparison, reference: &Row, other: &Row, sketcher: &Sketcher, holds_vectors: bool) {
    let Some((left, right)) = reference.sketch(sketcher).zip(other.sketch(sketcher)) else {
        return;
    };
    // For each range, the sketch of the difference, of the reference and of a row of ones, each over √n.
    let count = left.len().min(right.len());
    let (mut errors, mut values, mut ones) = (vec![0.0; count], vec![0.0; count], vec![0.0; count]);
    for (index, ids) in sketcher.ranges().take(count).enumerate() {
        let scale = (ids.len() as f32).sqrt().recip();
        errors[index] = (right[index] - left[index]) * scale;
        values[index] = left[index] * scale;
        ones[index] = sketcher.balances()[index] * scale;
    }

    // Each sketch is about its own row's mean. Where a constant matters, the difference of the means is put back.
    // Otherwise any constant that is left is taken out, since a narrower vocabulary has another mean.
    let difference_of_means = other.summary.mean - reference.summary.mean;
    let constant = if holds_vectors || reference.counts_constant(other, sketcher.width()) {
        -difference_of_means
    } else {
        projection(&errors, &ones)
    };
    subtract(&mut errors, constant, &ones);
    let constant_in_reference = projection(&values, &ones);
    subtract(&mut values, constant_in_reference, &ones);

    let gap = &mut comparison.gap;
    gap.error = stats::rms(errors.iter().copied()).unwrap_or(0.0);
    gap.slope = projection(&errors, &values);
    // Single values are known only for the top tokens. A fault in any other id shows in its range.
    let peak_of_top_tokens = Entries::listed(reference, other, false).peak_about(difference_of_means + constant);
    let peak_of_ranges = stats::max(errors.iter().map(|error| error.abs())).unwrap_or(0.0);
    gap.peak = peak_of_top_tokens.max(peak_of_ranges);
    gap.rounding = rounding(&other.summary);
    if reference.values().is_none() || other.values().is_none() {
        // Another processor adds a sketch up in another order, so only the fingerprint can show equal rows.
        comparison.identical = gap.max_abs == 0.0 && row_fingerprint(reference) == row_fingerprint(other);
        if comparison.identical {
            (gap.error, gap.peak, gap.slope) = (0.0, 0.0, 0.0);
        }
        // KL is about half the variance of the error, and the unlisted tokens have the row's error.
        if let Some(kl) = &mut gap.kl {
            *kl += (1.0 - comparison.kl_coverage) * (gap.error * gap.error / 2.0).min(gap.error);
        }
    }
    comparison.spread = stats::rms(values).unwrap_or(0.0);
    comparison.entries = count;

    let shared = constant_in_most_ranges(&errors, &ones);
    subtract(&mut errors, shared, &ones);
    comparison.range_errors = errors;
}

/// One broken range moves the mean of the whole row, and so gives every other range a constant error. The median over
/// the ranges finds that constant.
fn constant_in_most_ranges(errors: &[f32], ones: &[f32]) -> f32 {
    let mut constants = Vec::with_capacity(errors.len());
    for (error, one) in errors.iter().zip(ones) {
        if one.abs() > LEAST_RANGE_BALANCE {
            constants.push(error / one);
        }
    }
    stats::median(constants).unwrap_or(0.0)
}

/// Subtracts `multiple` times `direction` from `values`.
fn subtract(values: &mut [f32], multiple: f32, direction: &[f32]) {
    for (value, along) in values.iter_mut().zip(direction) {
        *value -= multiple * along;
    }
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
    let squared_length = dot(direction, direction);
    if squared_length > 0.0 {
        (dot(direction, values) / squared_length) as f32
    } else {
        0.0
    }
}

fn dot(left: &[f32], right: &[f32]) -> f64 {
    left.iter().zip(right).map(|(&a, &b)| f64::from(a) * f64::from(b)).sum()
}
