//! Between a golden's record and the figures that stand in it.

use super::figures::Gap;
use super::kernel::{Entry, Summary};
use crate::run::golden::{LARGEST_ID, Record, known};

pub fn summary(record: &Record) -> Summary {
    let is_whole = [record.best_logprob, record.mean, record.spread, record.binade]
        .iter()
        .all(|value| value.is_finite());
    Summary {
        top: record
            .top()
            .into_iter()
            .map(|(id, value)| Entry { id, value })
            .collect(),
        log_sum: f64::from(record.top_values[0]) - f64::from(record.best_logprob),
        entropy: record.entropy,
        varentropy: record.varentropy,
        mean: record.mean,
        spread: record.spread,
        binade: record.binade,
        largest_magnitude: record.largest_magnitude,
        masked: record.masked as u32,
        broken: u32::from(!is_whole),
    }
}

/// The baseline's gap on the basis of sketches.
pub fn noise(record: &Record) -> Option<Gap> {
    Some(Gap {
        error: known(record.noise_error)?,
        peak: known(record.noise_peak)?,
        slope: known(record.noise_slope)?,
        rounding: known(record.noise_rounding)?,
        kl: known(record.noise_kl),
        max_abs: record.noise_max_abs,
        ..Gap::default()
    })
}

/// The lowest 48 bits of the XXH3 hash of a row as f32, in two halves.
pub fn fingerprint(values: &[f32]) -> [f32; 2] {
    let hash = xxhash_rust::xxh3::xxh3_64(bytemuck::cast_slice(values));
    [hash, hash >> 24].map(|half| (half % u64::from(LARGEST_ID)) as f32)
}
