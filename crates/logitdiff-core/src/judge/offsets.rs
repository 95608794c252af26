//! The test of offsets. Noise gives them either sign, so one that most rows share shows far under the error's size.

use super::evidence::{Evidence, Place, Test};
use super::sample::{Channel, Sample};
use super::series::Series;
use crate::{limits, stats};

pub fn test(sample: &Sample, series: &Series) -> Option<Evidence> {
    let points = || sample.telling_points().filter(|point| point.offset.is_some());
    if series.channel != Channel::Rms || points().count() < limits::FEW_POSITIONS {
        return None;
    }
    let offsets = || points().filter_map(|point| point.offset);
    let offset = stats::median(offsets())?;
    let scatter = stats::median(offsets().map(|own| (own - offset).abs()))?;
    // Unrelated error moves probability out of the listed tokens, by about its variance.
    let variance = stats::median(points().map(|point| point.rms.error.powi(2) - point.offset.unwrap_or(0.0).powi(2)))?;
    let limit = limits::OFFSET_ROOM + variance.max(0.0) + series.margin_of_median(scatter);
    series.weigh(Test::Offset, Place::Everywhere, offset.abs().ln(), limit.ln())
}
