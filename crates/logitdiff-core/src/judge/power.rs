//! How small a fault would this run's tests have caught?
//!
//! A pass means little unless we know that. So we add a fault to the measured errors of a run that passed, ask the
//! judge again, and bisect on the fault's size until we have the smallest that fails, to within 5%. No logits are
//! touched. A fault is applied to each position's figures:
//!
//! ```text
//! random error of RMS x, everywhere or at one position:    error' = √(error² + x²)
//!
//! all logits times 1 + x:    slope' = (1 + slope)(1 + x) − 1
//!                            error' = √( ((1 + x) × residual)² + (slope' × spread)² )
//! ```
//!
//! The slope is the part of a row's difference that is proportional to the reference, the residual is the rest of its
//! error, and the spread is the standard deviation of its logits.
//!
//! For example, the error equals the noise of a baseline, 0.06, at each of 100 positions. The run would fail if its
//! error were over 1.3 times the noise. That takes x = 0.06 × √(1.3² − 1) = 0.050 everywhere.

use std::ops::Range;

use super::judgement::judge;
use super::reading::peak_factor;
use super::sample::{Point, Sample};
use crate::limits::FEW_VALUES;
use crate::parallel::{cores, map_jobs};
use crate::stats;

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum PlantedFault {
    /// Random error of this RMS in every value.
    Everywhere(f32),
    /// The same at one position: that with the most noise, where it is hardest to see.
    OnePosition(f32),
    /// All values times one plus this.
    Scale(f32),
}

/// The size of the smallest fault of each kind that is caught. None stands for a kind that would not be caught at any
/// size, or that the sample cannot show.
#[derive(Debug, Clone, Copy, Default)]
pub struct Power {
    pub everywhere: Option<f32>,
    pub one_position: Option<f32>,
    pub scale: Option<f32>,
}

impl Power {
    pub fn faults(&self) -> impl Iterator<Item = PlantedFault> + use<> {
        let everywhere = self.everywhere.map(PlantedFault::Everywhere);
        let one_position = self.one_position.map(PlantedFault::OnePosition);
        let scale = self.scale.map(PlantedFault::Scale);
        [everywhere, one_position, scale].into_iter().flatten()
    }
}

#[derive(Clone, Copy)]
enum FaultKind {
    Everywhere,
    OnePosition,
    Scale,
}

/// `sample` must pass. `has_rows` says whether each point stands for a row of values, without which no scale shows.
pub fn power(sample: &Sample, has_rows: bool) -> Option<Power> {
    let noise = stats::median(sample.points.iter().map(|point| point.rms.noise))?;
    let scale = stats::median(sample.points.iter().map(|point| point.scale))?;
    let planter = Planter {
        sample,
        noisiest_point: point_with_most_noise(sample)?,
    };

    // Each search starts far under the noise, and ends at a fault that leaves nothing of a row.
    let error_sizes = noise / 10.0..(3.0 * scale).max(10.0 * noise);
    let scale_sizes = (noise / scale / 100.0).min(0.01)..1.0;
    let mut searches = vec![(FaultKind::OnePosition, error_sizes.clone())];
    if sample.settings.judges_size {
        searches.push((FaultKind::Everywhere, error_sizes));
    }
    if has_rows {
        searches.push((FaultKind::Scale, scale_sizes));
    }

    let results = map_jobs(searches, cores(), |(kind, sizes)| {
        Ok((kind, planter.smallest_caught(kind, sizes)))
    });
    let mut power = Power::default();
    for (kind, size) in results.ok()? {
        match kind {
            FaultKind::Everywhere => power.everywhere = size,
            FaultKind::OnePosition => power.one_position = size,
            FaultKind::Scale => power.scale = size,
        }
    }
    Some(power)
}

/// The index of the point, after position 0, that has the most noise.
fn point_with_most_noise(sample: &Sample) -> Option<usize> {
    let later = sample.points.iter().enumerate().filter(|(_, point)| !point.is_first);
    let (index, _) = later.max_by(|(_, a), (_, b)| a.rms.noise.total_cmp(&b.rms.noise))?;
    Some(index)
}

/// The share of a random error's RMS that a row's few values show, if chance makes it one standard error less.
fn least_shown(point: &Point) -> f32 {
    if point.values < FEW_VALUES {
        1.0
    } else {
        1.0 - (2.0 * (point.values - 1) as f32).sqrt().recip()
    }
}

/// Plants faults in a sample.
struct Planter<'a> {
    sample: &'a Sample,
    /// The index of the point that gets a fault at one position.
    noisiest_point: usize,
}

impl Planter<'_> {
    /// Bisects `sizes` on a logarithmic scale. None where no size within them is caught.
    fn smallest_caught(&self, kind: FaultKind, sizes: Range<f32>) -> Option<f32> {
        /// The search ends when its two ends are within this factor.
        const RESOLUTION: f32 = 1.05;
        /// Keeps the lower end above zero, as a share of the upper one.
        const SMALLEST_SHARE: f32 = 1e-12;
        let mut missed = sizes.start.max(sizes.end * SMALLEST_SHARE);
        let mut caught = sizes.end;
        let mut planted = self.sample.clone();
        while caught > missed * RESOLUTION {
            let size = missed.sqrt() * caught.sqrt();
            for (index, point) in planted.points.iter_mut().enumerate() {
                *point = self.point_with_fault(index, kind, size);
            }
            if judge(&planted).fails() {
                caught = size;
            } else {
                missed = size;
            }
        }
        (caught < sizes.end).then_some(caught)
    }

    fn point_with_fault(&self, index: usize, kind: FaultKind, size: f32) -> Point {
        /// Stand-ins for random draws: the magnitude of a standard normal value in each of its eighths, shuffled.
        const DRAWS: [f32; 8] = [0.58, 1.86, 0.08, 1.01, 0.40, 1.32, 0.24, 0.78];
        let point = &self.sample.points[index];
        match kind {
            // Over a few values, random error does not average to its RMS, but differs from position to position.
            FaultKind::Everywhere if point.values < FEW_VALUES => with_error(point, size * DRAWS[index % DRAWS.len()]),
            FaultKind::Everywhere => with_error(point, size),
            FaultKind::OnePosition if index == self.noisiest_point => with_error(point, size * least_shown(point)),
            FaultKind::OnePosition => *point,
            // A lossy run's values shrink anyway, so there a fault that shrinks them is the harder one to see.
            FaultKind::Scale if self.sample.settings.lossy => with_scale(point, -size),
            FaultKind::Scale => with_scale(point, size),
        }
    }
}

/// The point with independent random error of this RMS added.
fn with_error(point: &Point, error: f32) -> Point {
    let mut planted = *point;
    // A row that was identical now has an error. A near-certain token still shows none.
    planted.is_uninformative &= point.rms.error > 0.0;
    planted.rms.error = point.rms.error.hypot(error);
    planted.peak.error = point.peak.error.hypot(error * peak_factor(point.values));
    planted
}

/// The point with all its values multiplied by 1 + `change`.
fn with_scale(point: &Point, change: f32) -> Point {
    let mut planted = *point;
    planted.is_uninformative = false;
    planted.slope += change * (1.0 + point.slope);
    if let Some(top) = &mut planted.top {
        top.slope += change * (1.0 + top.slope);
    }
    let residual = point.residual_variance().sqrt() * (1.0 + change);
    planted.rms.error = residual.hypot(planted.slope * point.spread);

    // The value that lies furthest from the row's mean moves the most.
    let furthest_value = match point.top {
        Some(top) => top.lead,
        None => 2.0 * point.spread,
    };
    planted.peak.error = point.peak.error.max(change.abs() * furthest_value);
    planted
}
