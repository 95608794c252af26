//! The smallest faults that a pass would not have survived, found by planting them and asking the judge.

use std::ops::Range;

use super::sample::{Point, Sample, TopSlope, peak_factor};
use super::trial::judge;
use crate::limits::FEW_VALUES;
use crate::parallel::{cores, for_each_job};
use crate::stats;

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum PlantedFault {
    /// Random error of this RMS in every value.
    Everywhere(f32),
    /// The same at one typical position.
    OnePosition(f32),
    /// All values times one plus this.
    Scale(f32),
}

/// None stands for a fault that would not be caught at any size, or that the sample cannot show.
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
        [everywhere, one_position, self.scale.map(PlantedFault::Scale)]
            .into_iter()
            .flatten()
    }
}

/// One kind of fault, the sizes between which to look, and where to put the smallest that is caught.
struct Search<'a> {
    fault: fn(f32) -> PlantedFault,
    sizes: Range<f32>,
    found: &'a mut Option<f32>,
}

/// `sample` must pass. A scale can be planted only where each point stands for a row of values.
pub fn power(sample: &Sample, has_rows: bool) -> Option<Power> {
    let noise = stats::median(sample.points.iter().map(|point| point.rms.noise))?;
    let scale = stats::median(sample.points.iter().map(|point| point.scale))?;
    let typical = typical_point(sample)?;

    // Each search starts far under the noise, and ends at a fault that leaves nothing of a row.
    let sizes = noise / 10.0..(3.0 * scale).max(10.0 * noise);
    let mut power = Power::default();
    let mut searches = vec![Search {
        fault: PlantedFault::OnePosition,
        sizes: sizes.clone(),
        found: &mut power.one_position,
    }];
    if sample.allowance.judges_size {
        searches.push(Search {
            fault: PlantedFault::Everywhere,
            sizes,
            found: &mut power.everywhere,
        });
    }
    if has_rows {
        // A lossy run's values shrink anyway, so a fault that shrinks them is the harder one to see.
        let fault = if sample.allowance.lossy {
            |change: f32| PlantedFault::Scale(-change)
        } else {
            PlantedFault::Scale
        };
        searches.push(Search {
            fault,
            sizes: (noise / scale / 100.0).min(0.01)..1.0,
            found: &mut power.scale,
        });
    }
    let searched = for_each_job(searches, cores(), |_: &mut (), search| {
        let mut planted = sample.clone();
        *search.found = smallest(search.sizes, |size| {
            for (index, point) in sample.points.iter().enumerate() {
                planted.points[index] = plant((search.fault)(size), point, index, typical);
            }
            judge(&planted).fails()
        });
        Ok(())
    });
    searched.ok().map(|()| power)
}

/// The index of the point with the median noise.
fn typical_point(sample: &Sample) -> Option<usize> {
    let mut indices: Vec<usize> = (0..sample.points.len())
        .filter(|&index| !sample.points[index].is_first)
        .collect();
    let middle = indices.len().checked_sub(1)? / 2;
    let noise = |index: &usize| sample.points[*index].rms.noise;
    Some(
        *indices
            .select_nth_unstable_by(middle, |a, b| noise(a).total_cmp(&noise(b)))
            .1,
    )
}

/// Halves the range of sizes, on a logarithmic scale.
fn smallest(sizes: Range<f32>, mut is_caught: impl FnMut(f32) -> bool) -> Option<f32> {
    const RESOLUTION: f32 = 1.05;
    const SMALLEST_SHARE: f32 = 1e-12;
    let mut missed = sizes.start.max(sizes.end * SMALLEST_SHARE);
    let mut caught = sizes.end;
    while caught > missed * RESOLUTION {
        let middle = missed.sqrt() * caught.sqrt();
        if is_caught(middle) {
            caught = middle
        } else {
            missed = middle
        }
    }
    (caught < sizes.end).then_some(caught)
}

fn plant(fault: PlantedFault, point: &Point, index: usize, typical: usize) -> Point {
    /// The eighths of a normal value's size, shuffled.
    const DRAWS: [f32; 8] = [0.58, 1.86, 0.08, 1.01, 0.40, 1.32, 0.24, 0.78];
    match fault {
        PlantedFault::Everywhere(size) if point.values < FEW_VALUES => {
            with_error(point, size * DRAWS[index % DRAWS.len()])
        }
        PlantedFault::Everywhere(size) => with_error(point, size),
        PlantedFault::OnePosition(size) if index == typical => with_error(point, size),
        PlantedFault::OnePosition(_) => *point,
        PlantedFault::Scale(change) => scaled(point, change),
    }
}

fn with_error(point: &Point, error: f32) -> Point {
    let mut planted = *point;
    // An identical row is so no longer.
    planted.is_uninformative &= point.rms.error > 0.0;
    planted.rms.error = point.rms.error.hypot(error);
    planted.peak.error = point.peak.error.hypot(error * peak_factor(point.values));
    planted
}

fn scaled(point: &Point, change: f32) -> Point {
    let mut planted = *point;
    planted.is_uninformative = false;
    planted.slope = point.slope + change * (1.0 + point.slope);
    planted.top = point.top.map(|top| TopSlope {
        slope: top.slope + change * (1.0 + top.slope),
        ..top
    });
    planted.rms.error = (point.unrelated_variance().sqrt() * (1.0 + change)).hypot(planted.slope * point.spread);
    let furthest_value = point.top.map_or(2.0 * point.spread, |top| top.lead);
    planted.peak.error = point.peak.error.max(change.abs() * furthest_value);
    planted
}
