//! Is the error too large on average: in the whole run, or at some positions of all sequences?
//!
//! A position's ratio is its error over its noise: the candidate's distance from the reference, over a correct run's.
//! Each test here takes the mean of the ratios' logarithms, which is the logarithm of their geometric mean.
//!
//! | test | takes the mean over | catches, for example |
//! | --- | --- | --- |
//! | size | all positions | a wrong activation function |
//! | band | the last half, quarter or eighth of the positions, or the generated ones | a fault in decoding |
//! | column | one position in every sequence | a fault at the edge of a chunk |
//!
//! The whole run fails if
//!
//! ```text
//! geometric mean of the ratios  >  max(room × e^margin, least)        margin = t × standard error of the mean
//! ```
//!
//! The room is the factor by which correct kernels differ, and the margin is what chance may add; `series` derives it.
//! The least limit holds however many positions shrink the margin. With a baseline, the room is 1.2 and the least limit
//! 1.3. A second limit, with a smaller t, marks where the run is in doubt.
//!
//! For example, 100 positions have a standard error of 0.039, and t is 3.44 for failure and 2.35 for doubt. The run
//! fails above 1.2 × e^0.135 = 1.37, and is in doubt above 1.2 × e^0.093 = 1.32. So a mean ratio of 1.25 passes, 1.35
//! is in doubt and 1.5 fails.
//!
//! Bands and columns have wider limits, since several are tested. Where no baseline measured the noise, they are
//! compared with the run's own level, which is that of its least erroneous part, and not with a ratio of 1.
//!
//! `overdispersion` is a factor of 1 to 4 on the standard errors, for a run whose noise varies more from passage to
//! passage than they predict. `stretches` estimates it.

use std::collections::BTreeMap;

use super::evidence::{Evidence, Place, Test};
use super::series::{Item, Series, positions, z_among};
use crate::limits::{self, Thresholds};
use crate::stats::{self, Tally};

/// The whole run's mean log ratio, and the limits on it.
pub struct Size {
    pub log_ratio: f32,
    pub log_limits: Thresholds,
}

pub fn overall(series: &Series, overdispersion: f32) -> Size {
    let mean = series.mean_of(&series.items);
    Size {
        log_ratio: mean.log_ratio,
        log_limits: size_limits(series, limits::MARGINS, overdispersion * mean.standard_error),
    }
}

pub fn test_size(series: &Series, size: &Size) -> Option<Evidence> {
    if !series.settings.judges_size {
        return None;
    }
    let (log_ratio, log_limits) = (size.log_ratio, size.log_limits);
    Evidence::if_past(Test::Size, series.channel, Place::Everywhere, log_ratio, log_limits)
}

/// The formula above as logarithms, once for doubt and once for failure. `z` holds their normal quantiles.
fn size_limits(series: &Series, z: Thresholds, standard_error: f32) -> Thresholds {
    let (room, least) = (series.settings.size.room, series.settings.size.least);
    // The margin is capped, so that a gross error fails even in a run of one position.
    let widest = limits::WIDEST_MARGINS;
    let doubt_margin = series.margin(z.doubt, standard_error).min(widest.doubt.ln());
    let fail_margin = series.margin(z.fail, standard_error).min(widest.fail.ln());
    let log_limits = Thresholds {
        doubt: (room.doubt.ln() + doubt_margin).max(least.doubt.ln()),
        fail: (room.fail.ln() + fail_margin).max(least.fail.ln()),
    };
    log_limits.plus(series.log_extra_room)
}

/// Tests the later positions of all sequences together, and then the generated ones.
pub fn test_bands(series: &Series, overdispersion: f32) -> Option<Evidence> {
    let mut found = Vec::new();
    for share in limits::BAND_STARTS {
        let position = stats::quantile(positions(&series.items), share)? as u32;
        let mut later = series.items.clone();
        later.retain(|item| item.position > position);
        found.extend(test_band(series, &later, Place::Past { position }, overdispersion));
    }
    let mut generated = series.items.clone();
    generated.retain(|item| item.is_generated);
    found.extend(test_band(series, &generated, Place::Generated, overdispersion));
    Evidence::strongest(found)
}

fn test_band(series: &Series, band: &[Item], place: Place, overdispersion: f32) -> Option<Evidence> {
    if band.len() < limits::SHORTEST_STRETCH {
        return None;
    }
    let mean = series.mean_of(band);
    let standard_error = overdispersion * mean.standard_error;
    let z = limits::MARGINS.plus(limits::BAND_EXTRA_MARGIN);
    let log_limit = if series.settings.uses_own_level() {
        series.part_limit() + series.margin(z.fail, standard_error)
    } else {
        // A band is tested like a whole run, but its limit is never under that of any other part.
        size_limits(series, z, standard_error).fail.max(series.part_limit())
    };
    series.check_part(Test::Band, place, mean.log_ratio, log_limit)
}

/// Tests each position's mean over the sequences that reach it.
pub fn test_columns(series: &Series) -> Option<Evidence> {
    if series.sequences.len() < limits::FEWEST_COLUMN_SEQUENCES {
        return None;
    }
    let mut columns: BTreeMap<u32, Tally> = BTreeMap::new();
    for item in &series.items {
        columns.entry(item.position).or_default().add(item.log_ratio);
    }
    let column_limit = series.level + series.log_extra_room + limits::COLUMN_ROOM.ln();
    let limit_before_chance = series.part_limit().max(column_limit);
    let z = z_among(columns.len());

    let mut found = Vec::new();
    for (position, column) in columns {
        if column.count < limits::FEWEST_COLUMN_SEQUENCES {
            continue;
        }
        // Sequences that start alike have the same rows, so only a few count as independent.
        let independent = column.count.min(limits::MOST_INDEPENDENT_IN_COLUMN);
        let standard_error = series.deviation / (independent as f32).sqrt();
        let log_limit = limit_before_chance + series.margin(z, standard_error);
        found.extend(series.check_part(Test::Column, Place::Column { position }, column.mean(), log_limit));
    }
    Evidence::strongest(found)
}
