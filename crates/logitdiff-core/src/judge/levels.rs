//! Tests of the mean excess: over the whole run, over stretches and bands of it, and along the positions.

use std::collections::BTreeMap;
use std::ops::Range;

use super::alarm::{Alarm, Test};
use super::series::{Item, Series};
use crate::{limits, stats};

const SHORTEST_STRETCH: usize = 8;

/// The mean excess of the whole run, and the limits for doubt and failure.
pub struct Size {
    pub excess: f32,
    pub limits: [f32; 2],
}

pub struct Levels {
    pub size: Size,
    pub alarms: Vec<Alarm>,
}

pub fn test(series: &Series) -> Levels {
    let stretches = Stretches::new(series);
    let wander = stretches.wander();
    let size = size(series, series.items.iter(), wander, 0.0);
    let overall = series.allowance.judges_size.then(|| Alarm::raise(Test::Size, series, size.excess, size.limits));
    let alarms =
        [overall.flatten(), stretches.test(wander), bands(series, wander), columns(series), trend(series, wander)];
    Levels { size, alarms: alarms.into_iter().flatten().collect() }
}

/// `wander` widens the standard error, and `extra_z` the margins.
fn size<'a>(series: &Series, items: impl Iterator<Item = &'a Item>, wander: f32, extra_z: f32) -> Size {
    let (excess, error) = mean_and_error(series, items);
    let band = series.allowance.band;
    let limit = |grade: usize| {
        let margin = series.margin(limits::MARGINS[grade] + extra_z, wander * error);
        series.room
            + (band.room[grade].ln() + margin.min(limits::WIDEST_MARGINS[grade].ln())).max(band.least[grade].ln())
    };
    Size { excess, limits: [limit(0), limit(1)] }
}

fn mean_and_error<'a>(series: &Series, items: impl Iterator<Item = &'a Item>) -> (f32, f32) {
    let (mut lengths, mut sequence) = (Vec::new(), None);
    let counted = items.inspect(|item| match lengths.last_mut().filter(|_| sequence == Some(item.sequence)) {
        Some(length) => *length += 1,
        None => {
            sequence = Some(item.sequence);
            lengths.push(1);
        }
    });
    let mean = stats::mean(counted.map(|item| item.excess)).unwrap_or(f32::NEG_INFINITY);
    (mean, series.standard_error(lengths.into_iter()))
}

/// The normal quantile at which the worst of `tests` tests is as unlikely as one test at the margin for failure.
fn z_among(tests: usize) -> f32 {
    (limits::MARGINS[1].powi(2) + 2.0 * (tests.max(1) as f32).ln()).sqrt()
}

/// Windows of each sequence, of doubling lengths and overlapping by half.
struct Stretches<'a> {
    series: &'a Series,
    /// Running sums of the excess, cut off so that one loud position does not make its window loud.
    sums: Vec<f64>,
}

impl<'a> Stretches<'a> {
    fn new(series: &'a Series) -> Self {
        let ceiling = series.stretch_room() + 1.0 + 4.0 * series.deviation;
        let mut sums = vec![0.0];
        sums.extend(series.items.iter().scan(0.0, |sum, item| {
            *sum += f64::from(item.excess.min(ceiling));
            Some(*sum)
        }));
        Self { series, sums }
    }

    fn mean(&self, window: &Range<usize>) -> f32 {
        ((self.sums[window.end] - self.sums[window.start]) / window.len() as f64) as f32
    }

    fn windows(&self, length: usize) -> impl Iterator<Item = Range<usize>> {
        self.series.sequences.iter().filter(move |sequence| sequence.len() >= length).flat_map(move |sequence| {
            let last = sequence.end - length;
            (sequence.start..last).step_by(length / 2).chain([last]).map(move |start| start..start + length)
        })
    }

    fn lengths(&self) -> impl Iterator<Item = usize> + use<> {
        let longest = self.series.sequences.iter().map(Range::len).max().unwrap_or(0);
        std::iter::successors(Some(SHORTEST_STRETCH), |length| Some(length * 2))
            .take_while(move |&length| length <= longest)
    }

    /// How much more the windows' means scatter than the standard error says. Only windows on the quiet side are
    /// asked, since a fault cannot have put them there.
    fn wander(&self) -> f32 {
        const FEWEST_WINDOWS: usize = 6;
        const WIDEST: f32 = 4.0;
        let at_length = |length| {
            let means: Vec<f32> = self.windows(length).map(|window| self.mean(&window)).collect();
            let centre = stats::median(means.iter().copied())?.min(self.series.level);
            let below = || means.iter().filter(|&&mean| mean < centre).map(|mean| centre - mean);
            let scatter = stats::rms(below()).filter(|_| below().count() >= FEWEST_WINDOWS)?;
            Some(scatter / self.series.standard_error([length].into_iter()))
        };
        stats::max(self.lengths().filter_map(at_length)).unwrap_or(1.0).clamp(1.0, WIDEST)
    }

    fn test(&self, wander: f32) -> Option<Alarm> {
        let series = self.series;
        let whole = series.sequences.iter().filter(|sequence| sequence.len() > 2).cloned();
        let z = z_among(series.items.len() / 2);
        let limit =
            |length| series.stretch_room() + series.margin(z, wander * series.standard_error([length].into_iter()));
        let loudest = |length| self.windows(length).max_by(|a, b| self.mean(a).total_cmp(&self.mean(b)));
        let windows = self.lengths().filter_map(loudest).chain(whole);
        Alarm::worst(
            windows.map(|window| Alarm::raise(Test::Stretch, series, self.mean(&window), [limit(window.len()); 2])),
        )
    }
}

/// The later positions of all sequences together, and the generated ones.
fn bands(series: &Series, wander: f32) -> Option<Alarm> {
    const EXTRA_Z: f32 = 0.7;
    let start = |share| stats::quantile(series.items.iter().map(|item| item.position as f32), share).unwrap_or(0.0);
    let band = |belongs: &dyn Fn(&Item) -> bool| {
        let items = || series.items.iter().filter(|item| belongs(item));
        items().nth(SHORTEST_STRETCH - 1)?;
        if series.allowance.uses_own_level() {
            let (excess, error) = mean_and_error(series, items());
            let limit = series.stretch_room() + series.margin(limits::MARGINS[1] + EXTRA_Z, wander * error);
            return Alarm::raise(Test::Band, series, excess, [limit; 2]);
        }
        let Size { excess, limits: [_, limit] } = size(series, items(), wander, EXTRA_Z);
        Alarm::raise(Test::Band, series, excess, [limit.max(series.stretch_room()); 2])
    };
    let late = [0.5, 0.75, 0.875].map(start).map(|start| band(&|item| item.position as f32 > start));
    Alarm::worst(late.into_iter().chain([band(&|item| item.generated)]))
}

/// One position in every sequence, as at the edge of a chunk.
fn columns(series: &Series) -> Option<Alarm> {
    const FEWEST_SEQUENCES: usize = 4;
    if series.sequences.len() < FEWEST_SEQUENCES {
        return None;
    }
    let mut columns: BTreeMap<u32, (f32, usize)> = BTreeMap::new();
    for item in &series.items {
        let (sum, count) = columns.entry(item.position).or_default();
        (*sum, *count) = (*sum + item.excess, *count + 1);
    }
    // Sequences that start alike have the same rows there, so a column may be worth only one position.
    let room = series.stretch_room().max(series.level + series.room + (limits::LEAST_SPIKE[0] * 0.6).ln());
    let z = z_among(columns.len());
    let full = columns.values().filter(|(_, count)| *count >= FEWEST_SEQUENCES);
    Alarm::worst(full.map(|&(sum, count)| {
        let limit = room + series.margin(z, series.deviation / (count.min(8) as f32).sqrt());
        Alarm::raise(Test::Column, series, sum / count as f32, [limit; 2])
    }))
}

/// A rise along the positions, within each sequence, that ends above the limit for the whole run.
fn trend(series: &Series, wander: f32) -> Option<Alarm> {
    let (mut covariance, mut variance) = (0.0_f64, 0.0_f64);
    for sequence in &series.sequences {
        let items = &series.items[sequence.clone()];
        let centre = stats::mean(items.iter().map(|item| item.position as f32))?;
        for item in items {
            let distance = f64::from(item.position as f32 - centre);
            (covariance, variance) = (covariance + distance * f64::from(item.excess), variance + distance * distance);
        }
    }
    let positions = || series.items.iter().map(|item| item.position as f32);
    let (last, centre) = (stats::max(positions())?, stats::mean(positions())?);
    let span = last - positions().fold(last, f32::min);
    if span < 4.0 * SHORTEST_STRETCH as f32 || variance == 0.0 {
        return None;
    }
    let slope = (covariance / variance) as f32;
    let slope_error = wander * series.deviation * (limits::CORRELATED_POSITIONS / variance as f32).sqrt();
    let own = series.allowance.uses_own_level();
    let rise_room = if own { limits::OWN_STRETCH_ROOM } else { limits::TREND_ROOM };
    if span * (slope - series.margin(limits::MARGINS[1], slope_error)) <= rise_room.ln() {
        return None;
    }
    let (mean, error) = mean_and_error(series, series.items.iter());
    let margin = series.margin(limits::MARGINS[0], (wander * error).hypot((last - centre) * slope_error));
    let (room, least) = (limits::MEASURED.room[1].ln(), limits::MEASURED.least[1].ln());
    let limit = if own { series.stretch_room() + margin } else { series.room + (room + margin).max(least) };
    Alarm::raise(Test::Trend, series, mean + slope * (last - centre), [limit; 2])
}
