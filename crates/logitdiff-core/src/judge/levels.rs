//! Tests of the mean log ratio over all sequences together: overall, in bands, in columns, and along the positions.
//!
//! `wander` widens every standard error by what the run's quiet stretches show.

use std::collections::BTreeMap;

use super::evidence::{Evidence, Place, Test};
use super::series::{Item, Series, z_among};
use crate::limits::{self, Thresholds};
use crate::stats::{self, Tally};

/// The mean of some items, and its limits.
pub struct Size {
    pub log_ratio: f32,
    pub log_limits: Thresholds,
}

struct Mean {
    log_ratio: f32,
    standard_error: f32,
}

pub fn overall(series: &Series, wander: f32) -> Size {
    let mean = mean_of(series, &series.items);
    Size {
        log_ratio: mean.log_ratio,
        log_limits: size_limits(series, limits::MARGINS, wander * mean.standard_error),
    }
}

pub fn test_size(series: &Series, size: &Size) -> Option<Evidence> {
    if !series.allowance.judges_size {
        return None;
    }
    Evidence::weigh(
        Test::Size,
        series.channel,
        Place::Everywhere,
        size.log_ratio,
        size.log_limits,
    )
}

/// As logarithms. `margins` are normal quantiles.
fn size_limits(series: &Series, margins: Thresholds, standard_error: f32) -> Thresholds {
    let size = series.allowance.size;
    let by_chance = margins.with(limits::WIDEST_MARGINS, |z, widest| {
        series.margin(z, standard_error).min(widest.ln())
    });
    let allowed = size.room.with(by_chance, |room, by_chance| room.ln() + by_chance);
    allowed.with(size.least, |allowed, least| series.log_room + allowed.max(least.ln()))
}

fn mean_of(series: &Series, items: &[Item]) -> Mean {
    let lengths = items.chunk_by(|a, b| a.sequence == b.sequence).map(<[Item]>::len);
    Mean {
        log_ratio: stats::mean(items.iter().map(|item| item.log_ratio)).unwrap_or(f32::NEG_INFINITY),
        standard_error: series.standard_error(lengths),
    }
}

/// The later positions of all sequences together, and the generated ones.
pub fn test_bands(series: &Series, wander: f32) -> Option<Evidence> {
    let items = || series.items.iter().copied();
    let mut found = Vec::new();
    for share in limits::BAND_STARTS {
        let position = stats::quantile(items().map(|item| item.position as f32), share)? as u32;
        let band: Vec<Item> = items().filter(|item| item.position > position).collect();
        found.extend(test_band(series, &band, Place::Past { position }, wander));
    }
    let generated: Vec<Item> = items().filter(|item| item.is_generated).collect();
    found.extend(test_band(series, &generated, Place::Generated, wander));
    Evidence::strongest(found)
}

fn test_band(series: &Series, band: &[Item], place: Place, wander: f32) -> Option<Evidence> {
    if band.len() < limits::SHORTEST_STRETCH {
        return None;
    }
    let mean = mean_of(series, band);
    let margins = limits::MARGINS.map(|z| z + limits::BAND_EXTRA_MARGIN);
    let limit = if series.allowance.uses_own_level() {
        series.stretch_room() + series.margin(margins.fail, wander * mean.standard_error)
    } else {
        size_limits(series, margins, wander * mean.standard_error)
            .fail
            .max(series.stretch_room())
    };
    series.weigh_part(Test::Band, place, mean.log_ratio, limit)
}

/// One position in every sequence, as at the edge of a chunk.
pub fn test_columns(series: &Series) -> Option<Evidence> {
    if series.sequences.len() < limits::FEWEST_COLUMN_SEQUENCES {
        return None;
    }
    let mut columns: BTreeMap<u32, Tally> = BTreeMap::new();
    for item in &series.items {
        columns.entry(item.position).or_default().add(item.log_ratio);
    }
    let room = series
        .stretch_room()
        .max(series.level + series.log_room + limits::COLUMN_ROOM.ln());
    let z = z_among(columns.len());
    let full = columns
        .iter()
        .filter(|(_, column)| column.count >= limits::FEWEST_COLUMN_SEQUENCES);
    Evidence::strongest(full.filter_map(|(&position, column)| {
        let standard_error = series.deviation / (column.count.min(limits::MOST_INDEPENDENT_IN_COLUMN) as f32).sqrt();
        series.weigh_part(
            Test::Column,
            Place::Column { position },
            column.mean(),
            room + series.margin(z, standard_error),
        )
    }))
}

/// A rise along the positions, within each sequence, that ends above the limit for the whole run.
pub fn test_trend(series: &Series, wander: f32) -> Option<Evidence> {
    let (mut covariance, mut variance) = (0.0_f64, 0.0_f64);
    for sequence in &series.sequences {
        let items = &series.items[sequence.clone()];
        let centre = stats::mean(items.iter().map(|item| item.position as f32))?;
        for item in items {
            let distance = f64::from(item.position as f32 - centre);
            covariance += distance * f64::from(item.log_ratio);
            variance += distance * distance;
        }
    }
    let positions = || series.items.iter().map(|item| item.position as f32);
    let last = stats::max(positions())?;
    let span = last - positions().fold(last, f32::min);
    if span < limits::STRETCHES_TO_A_TREND * limits::SHORTEST_STRETCH as f32 || variance == 0.0 {
        return None;
    }
    let slope = (covariance / variance) as f32;
    let slope_error = wander * series.deviation * (limits::CORRELATED_POSITIONS / variance as f32).sqrt();
    let least_rise = span * (slope - series.margin(limits::MARGINS.fail, slope_error));
    let uses_own_level = series.allowance.uses_own_level();
    let rise_room = if uses_own_level { limits::OWN_STRETCH_ROOM } else { 1.0 };
    if least_rise <= rise_room.ln() {
        return None;
    }

    let mean = mean_of(series, &series.items);
    let to_the_end = last - stats::mean(positions())?;
    let margin = series.margin(
        limits::MARGINS.doubt,
        (wander * mean.standard_error).hypot(to_the_end * slope_error),
    );
    let limit = if uses_own_level {
        series.stretch_room() + margin
    } else {
        let size = series.allowance.size;
        series.log_room + (size.room.fail.ln() + margin).max(size.least.fail.ln())
    };
    series.weigh_part(
        Test::Trend,
        Place::Everywhere,
        mean.log_ratio + slope * to_the_end,
        limit,
    )
}
