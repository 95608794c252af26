//! The test of slopes. Noise has none against the reference, beyond the shrinking that any unrelated error brings.

use super::evidence::{Evidence, Place, Test};
use super::sample::{Channel, Point, Sample};
use super::series::Series;
use crate::{limits, stats};

/// A point's slope, and the deviation of the values that it was taken over.
struct Lean<'a> {
    point: &'a Point,
    slope: f32,
    spread: f32,
}

pub fn test(sample: &Sample, series: &Series) -> Option<Evidence> {
    let room = sample.allowance.slope.filter(|_| series.channel == Channel::Rms)?;
    let of_rows = sample.telling_points().map(|point| Lean {
        point,
        slope: point.slope,
        spread: point.spread,
    });
    let of_tops = sample.telling_points().filter_map(|point| {
        point.top.map(|top| Lean {
            point,
            slope: top.slope,
            spread: top.lead / limits::TOP_LEAD_DEVIATIONS,
        })
    });
    let found = [
        weigh(series, of_rows, room),
        weigh(series, of_tops, limits::TOP_SLOPE_ROOM * room),
    ];
    Evidence::strongest(found.into_iter().flatten())
}

fn weigh<'a>(series: &Series, leans: impl Iterator<Item = Lean<'a>>, room: f32) -> Option<Evidence> {
    let leans: Vec<Lean> = leans.filter(|lean| lean.spread > 0.0).collect();
    let slope = stats::median(leans.iter().map(|lean| lean.slope))?;
    let mut scatter = stats::median(leans.iter().map(|lean| (lean.slope - slope).abs()))?;
    // As a share of the values' own variance.
    let unrelated = stats::median(
        leans
            .iter()
            .map(|lean| lean.point.unrelated_variance() / (lean.spread * lean.spread)),
    )?;
    if leans.len() < limits::FEW_POSITIONS {
        // A few rows do not show how their slopes scatter, but their unrelated error does.
        let values = leans.first()?.point.values as f32;
        scatter = scatter.max(unrelated.sqrt() * values.sqrt().recip().max(limits::LEAST_SLOPE_SCATTER));
    }

    // A rounded constant comes with its precision's other noise, so an exact scale or cap gets no room for one.
    let room = room.min(unrelated.sqrt() + limits::FINEST_SLOPE_ROOM);
    let from_unrelated = unrelated
        * if slope > 0.0 {
            limits::POSITIVE_SLOPE_FROM_ERROR
        } else {
            limits::NEGATIVE_SLOPE_FROM_ERROR
        };
    let margin = series.margin_of_median(scatter);
    series.weigh(
        Test::Slope,
        Place::Everywhere,
        slope.abs().ln(),
        (room + from_unrelated + margin).ln(),
    )
}
