//! The smallest faults that a pass would not have survived, found by planting them and asking the judge.

use super::Judged;
use super::alarm::judge;
use super::floor::peak_factor;
use super::sample::{Point, Sample, TopSlope};

use crate::control::for_each_job;
use crate::run::Basis;
use crate::stats;

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Fault {
    /// Random error of this RMS in every logit.
    Everywhere(f32),
    /// The same at one typical position.
    OnePosition(f32),
    /// All logits times one plus this.
    Temperature(f32),
}

/// None stands for a fault that would not be caught at any size, or that the runs cannot show.
#[derive(Debug, Clone, Copy)]
pub struct Power {
    pub everywhere: Option<f32>,
    pub one_position: Option<f32>,
    pub temperature: Option<f32>,
}

impl Power {
    pub fn faults(&self) -> impl Iterator<Item = Fault> + use<> {
        let Self { everywhere, one_position, temperature } = *self;
        [everywhere.map(Fault::Everywhere), one_position.map(Fault::OnePosition), temperature.map(Fault::Temperature)]
            .into_iter()
            .flatten()
    }
}

/// `sample` must pass.
pub fn power(judged: &Judged, sample: &Sample) -> Option<Power> {
    let noise = stats::median(sample.points.iter().map(|point| point.error.noise))?;
    let scale = stats::median(sample.points.iter().map(|point| point.scale))?;
    let typical = typical_point(sample)?;
    let search = |fault: fn(f32) -> Fault, sizes: [f32; 2]| {
        let mut planted = sample.clone();
        smallest(sizes, |size| {
            for (index, (planted, point)) in planted.points.iter_mut().zip(&sample.points).enumerate() {
                *planted = plant(fault(size), point, index, typical);
            }
            judge(&planted).fails()
        })
    };
    let sizes = [noise / 10.0, (3.0 * scale).max(10.0 * noise)];
    let (has_size, has_slope) = (sample.allowance.judges_size, judged.basis() > Basis::ActualToken);
    // A lossy run's logits shrink anyway, so a fault that shrinks them is the harder one to see.
    let temperature =
        if sample.allowance.lossy { |change: f32| Fault::Temperature(-change) } else { Fault::Temperature };
    let mut power = Power { everywhere: None, one_position: None, temperature: None };
    let searches = [
        has_size.then_some((&mut power.everywhere, Fault::Everywhere as fn(f32) -> Fault, sizes)),
        Some((&mut power.one_position, Fault::OnePosition, sizes)),
        has_slope.then_some((&mut power.temperature, temperature, [(noise / scale / 100.0).min(0.01), 1.0])),
    ];
    let searched = for_each_job(searches.into_iter().flatten().collect(), |_: &mut (), (found, fault, sizes)| {
        *found = search(fault, sizes);
        Ok(())
    });
    searched.ok().map(|()| power)
}

/// The point with the median noise.
fn typical_point(sample: &Sample) -> Option<usize> {
    let mut indices: Vec<usize> = (0..sample.points.len()).filter(|&index| !sample.points[index].first).collect();
    let middle = indices.len().checked_sub(1)? / 2;
    let noise = |index: &usize| sample.points[*index].error.noise;
    Some(*indices.select_nth_unstable_by(middle, |a, b| noise(a).total_cmp(&noise(b))).1)
}

/// Halves the range of sizes, on a logarithmic scale, until it is a twentieth wide.
fn smallest([mut missed, largest]: [f32; 2], mut caught: impl FnMut(f32) -> bool) -> Option<f32> {
    let mut found = largest;
    missed = missed.max(largest * 1e-12);
    while found > missed * 1.05 {
        let middle = missed.sqrt() * found.sqrt();
        *(if caught(middle) { &mut found } else { &mut missed }) = middle;
    }
    (found < largest).then_some(found)
}

fn plant(fault: Fault, point: &Point, index: usize, typical: usize) -> Point {
    /// The eighths of a normal value's size, shuffled.
    const DRAWS: [f32; 8] = [0.58, 1.86, 0.08, 1.01, 0.40, 1.32, 0.24, 0.78];
    let mut planted = *point;
    let mut add = |error: f32| {
        planted.error.error = point.error.error.hypot(error);
        planted.peak.error = point.peak.error.hypot(error * peak_factor(point.entries));
    };
    match fault {
        Fault::Everywhere(size) if point.entries < 4 => add(size * DRAWS[index % DRAWS.len()]),
        Fault::Everywhere(size) => add(size),
        Fault::OnePosition(size) if index == typical => add(size),
        Fault::OnePosition(_) => {}
        Fault::Temperature(change) => {
            let along = point.slope * point.spread;
            let across = (point.error.error.powi(2) - along * along).max(0.0).sqrt();
            planted.slope = point.slope + change * (1.0 + point.slope);
            planted.error.error = (across * (1.0 + change)).hypot(planted.slope * point.spread);
            planted.top = point.top.map(|top| TopSlope { slope: top.slope + change * (1.0 + top.slope), ..top });
            planted.peak.error =
                point.peak.error.max(change.abs() * point.top.map_or(2.0 * point.spread, |top| top.lead));
        }
    }
    planted
}
