//! What a golden keeps of one position. The order of the fields is the file format.

use bytemuck::{Pod, Zeroable};

use crate::measure::kernel::{Entry, SKETCH_RANGES, Sketcher, Summary};
use crate::measure::{Gap, PROBES, Row};
use crate::run::{DenseRows, Logprob, PartialRow};
use crate::{Error, Result};

pub const TOP_ENTRIES: usize = 32;

/// Whole numbers up to this are exact in an f32.
pub const LARGEST_ID: u32 = 1 << 24;

/// Every field is an f32, so that the records are one tensor. NaN marks what is not known.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Record {
    pub sketch: [f32; SKETCH_RANGES],
    top_ids: [f32; TOP_ENTRIES],
    top_values: [f32; TOP_ENTRIES],
    pub probes: [f32; PROBES],
    pub fingerprint: [f32; 2],
    /// The best token's logprob, from which the log of the row's sum follows without f32's rounding of it.
    best_logprob: f32,
    actual_value: f32,
    step: f32,
    entropy: f32,
    varentropy: f32,
    mean: f32,
    spread: f32,
    binade: f32,
    largest_magnitude: f32,
    masked: f32,
    /// The baseline's logprobs for `top_ids` and the actual token, for candidates that hold no whole rows.
    baseline_top: [f32; TOP_ENTRIES],
    baseline_actual: f32,
    noise_error: f32,
    noise_peak: f32,
    noise_slope: f32,
    noise_rounding: f32,
    noise_kl: f32,
    noise_max_abs: f32,
}

impl Record {
    pub const WIDTH: usize = size_of::<Self>() / size_of::<f32>();

    pub fn read(records: &dyn DenseRows, row: usize) -> Result<Self> {
        bytemuck::try_pod_read_unaligned(bytemuck::cast_slice(records.read(row, &mut Vec::new())?))
            .map_err(|_| Error::new("a record of the golden has the wrong size", "Pack the golden again."))
    }

    pub fn of(row: &Row, sketcher: Option<&Sketcher>) -> Self {
        let mut record: Self = bytemuck::pod_read_unaligned(bytemuck::cast_slice(&[f32::NAN; Self::WIDTH]));
        let summary = &row.summary;
        for (rank, entry) in summary.top.iter().take(TOP_ENTRIES).enumerate() {
            (record.top_ids[rank], record.top_values[rank]) = (entry.id as f32, entry.value);
        }
        record.best_logprob = (f64::from(record.top_values[0]) - summary.log_sum) as f32;
        record.actual_value = row.actual().and_then(Logprob::exact).unwrap_or(f32::NAN);
        record.step = row.step;
        if let Some((values, sketcher)) = row.values().zip(sketcher) {
            let sketch = sketcher.sketch(values, summary);
            record.sketch[..sketch.len()].copy_from_slice(&sketch);
            record.probes = row.probes(values.len());
            record.fingerprint = fingerprint(values);
            (record.entropy, record.varentropy) = (summary.entropy, summary.varentropy);
            (record.mean, record.spread, record.binade) = (summary.mean, summary.spread, summary.binade);
            (record.largest_magnitude, record.masked) = (summary.largest_magnitude, summary.masked as f32);
        }
        record
    }

    pub fn set_floor(&mut self, baseline: &Row, same_next: bool, gap: &Gap) {
        for (rank, entry) in self.top().into_iter().enumerate() {
            self.baseline_top[rank] = baseline.logprob(baseline.value(entry.id)).unwrap_or(f32::NAN);
        }
        self.baseline_actual = baseline.logprob(baseline.actual()).filter(|_| same_next).unwrap_or(f32::NAN);
        (self.noise_error, self.noise_peak, self.noise_slope) = (gap.error, gap.peak, gap.slope);
        (self.noise_rounding, self.noise_max_abs) = (gap.rounding, gap.max_abs);
        self.noise_kl = gap.kl.unwrap_or(f32::NAN);
    }

    fn top(&self) -> Vec<Entry> {
        let entries = self.top_ids.iter().zip(self.top_values).take_while(|(id, value)| !(*id + value).is_nan());
        entries.map(|(&id, value)| Entry { id: id as u32, value }).collect()
    }

    pub fn summary(&self) -> Summary {
        let known = [self.best_logprob, self.mean, self.spread, self.binade].iter().all(|value| value.is_finite());
        Summary {
            top: self.top(),
            log_sum: f64::from(self.top_values[0]) - f64::from(self.best_logprob),
            entropy: self.entropy,
            varentropy: self.varentropy,
            mean: self.mean,
            spread: self.spread,
            binade: self.binade,
            largest_magnitude: self.largest_magnitude,
            masked: self.masked as u32,
            broken: u32::from(!known),
        }
    }

    pub fn actual(&self) -> Option<Logprob> {
        known(self.actual_value).map(Logprob::Exact)
    }

    /// The row again, in a golden of a run that held no whole rows.
    pub fn partial(&self) -> PartialRow {
        let top = self.top().iter().map(|entry| (entry.id, entry.value)).collect();
        PartialRow { actual: self.actual(), top, step: known(self.step).unwrap_or(0.0) }
    }

    /// The baseline's logprobs for the reference's top tokens.
    pub fn baseline(&self) -> PartialRow {
        let entries = self.top().into_iter().zip(self.baseline_top);
        let mut top: Vec<_> = entries.filter_map(|(entry, value)| Some((entry.id, known(value)?))).collect();
        top.sort_by(|(_, a), (_, b)| b.total_cmp(a));
        PartialRow { actual: known(self.baseline_actual).map(Logprob::Exact), top, step: 0.0 }
    }

    /// The baseline's gap on the basis of sketches.
    pub fn noise(&self) -> Option<Gap> {
        Some(Gap {
            error: known(self.noise_error)?,
            peak: known(self.noise_peak)?,
            slope: known(self.noise_slope)?,
            rounding: known(self.noise_rounding)?,
            kl: known(self.noise_kl),
            max_abs: self.noise_max_abs,
            ..Gap::default()
        })
    }
}

fn known(value: f32) -> Option<f32> {
    value.is_finite().then_some(value)
}

/// The lowest 48 bits of the XXH3 hash of a row as f32, in two halves.
pub fn fingerprint(values: &[f32]) -> [f32; 2] {
    let hash = xxhash_rust::xxh3::xxh3_64(bytemuck::cast_slice(values));
    [hash, hash >> 24].map(|half| (half % u64::from(LARGEST_ID)) as f32)
}
