//! Noise has no slope against the reference, beyond the shrinking that any unrelated error brings.

use super::alarm::{Alarm, Test};
use super::sample::{Point, Sample, TopSlope};
use super::series::{Series, takes_part};
use crate::measure::Position;
use crate::measure::kernel::is_number;
use crate::{Precision, limits, stats};

/// The best logits of the zoos lie about this many deviations above the ordinary ones.
const LEAD_IN_DEVIATIONS: f32 = 4.0;

pub fn top_slope(position: &Position) -> Option<TopSlope> {
    fn means(pairs: impl Iterator<Item = (f32, f32)> + Clone) -> Option<(f32, f32)> {
        let pairs = pairs.filter(|&(left, right)| is_number(left) && is_number(right));
        stats::mean(pairs.clone().map(|pair| pair.0)).zip(stats::mean(pairs.map(|(left, right)| right - left)))
    }
    let top = means(position.reference.top().iter().map(|entry| entry.value).zip(position.at_reference_top))?;
    let ordinary = means(position.reference.probes.into_iter().zip(position.candidate.probes))?;
    let lead = top.0 - ordinary.0;
    (lead > 0.0 && position.entries >= 256).then(|| TopSlope { slope: (top.1 - ordinary.1) / lead, lead })
}

pub fn test(sample: &Sample, series: &Series) -> Option<Alarm> {
    let room = sample.allowance.slope?;
    let overall = lean(sample, series, room, |point| Some((point.slope, point.spread)));
    let top = lean(sample, series, limits::TOP_SLOPE_ROOM * room, |point| {
        point.top.map(|top| (top.slope, top.lead / LEAD_IN_DEVIATIONS))
    });
    Alarm::worst([overall, top])
}

/// `figures` gives a point's slope and the deviation of the values that it was taken over.
fn lean(sample: &Sample, series: &Series, room: f32, figures: fn(&Point) -> Option<(f32, f32)>) -> Option<Alarm> {
    /// Turns the median distance from the median into the deviation of one value's share in a median.
    const MEDIAN_ERROR: f32 = 1.48 * 1.25;
    let points = sample.points.iter().filter(|point| takes_part(point) && !point.first);
    let rows = points.filter_map(|point| Some((point, figures(point).filter(|(_, spread)| *spread > 0.0)?)));

    let slope = stats::median(rows.clone().map(|(_, (slope, _))| slope))?;
    let scatter = stats::median(rows.clone().map(|(_, (own, _))| (own - slope).abs()))?;
    let unrelated = |(point, (_, spread)): (&Point, (f32, f32))| {
        (point.error.error.powi(2) - (point.slope * point.spread).powi(2)).max(0.0) / (spread * spread)
    };
    let (unrelated, entries) = (stats::median(rows.clone().map(unrelated))?, rows.clone().next()?.0.entries as f32);
    let shrinking = limits::SHRINKING[usize::from(slope > 0.0)] * unrelated;
    // A few rows do not show how their slopes scatter, but their unrelated error does.
    let scatter =
        if rows.count() < 8 { scatter.max(unrelated.sqrt() * entries.sqrt().recip().max(0.2)) } else { scatter };
    let share = series.standard_error(series.sequences.iter().map(|items| items.len())) / series.deviation;
    // A rounded constant comes with its precision's other noise, so an exact scale or cap gets no room for one.
    let room = room.min(unrelated.sqrt() + Precision::Fp16.output_step());
    let limit = room + shrinking + series.margin(limits::MARGINS[1] + 1.0, MEDIAN_ERROR * scatter * share);
    Alarm::raise(Test::Slope, series, slope.abs().ln(), [limit.ln(); 2])
}
