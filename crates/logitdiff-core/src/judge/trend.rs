//! Does the error grow with the position, until it is too large at the end?
//!
//! A wrong RoPE base does that: its error is nil at position 0, so the mean of the whole run can still pass. We fit a
//! least-squares line to each position's log ratio, ln(error / noise), where the noise is a correct run's error. The
//! run fails if both of these hold:
//!
//! ```text
//! the line rises beyond chance:   slope − t_fail × slope's standard error  >  0
//! it ends too high:               e^(line at the last position)  >  max(room × e^margin, least)
//!
//! slope's standard error = deviation × √(3 / Σ (position − its sequence's mean position)²)
//! margin                 = t_doubt × standard error of the line at the last position
//! ```
//!
//! The deviation is that of one log ratio, and the 3 counts three neighbours as one observation. t_fail and t_doubt are
//! Student's quantiles for 0.05% and 1%. The room, for differences between correct kernels, and the least limit are
//! those of the whole run: 1.2 and 1.3 with a baseline.
//!
//! For example, the ratio rises from 1 to 1.6 over 100 positions, with a deviation of 0.16. Its mean of 1.26 passes.
//! But the slope is 0.0047 a position, of which chance explains only 3.44 × 0.00096 = 0.0033. The line ends at 1.6, and
//! the limit there is 1.2 × e^0.146 = 1.39. So the run fails.
//!
//! Where no baseline measured the noise, real noise may rise too. The line must then rise by a factor of 2.8 beyond
//! chance, and end as far over the run's own level, which is that of its least erroneous part.

use super::evidence::{Evidence, Place, Test};
use super::series::{Series, positions};
use crate::{limits, stats};

/// The change in the log ratio from one position to the next.
struct Slope {
    value: f32,
    standard_error: f32,
}

/// `overdispersion` multiplies the standard errors, for a run whose noise varies more than they predict.
pub fn test(series: &Series, overdispersion: f32) -> Option<Evidence> {
    let last = stats::max(positions(&series.items))?;
    let first = positions(&series.items).fold(last, f32::min);
    let span = last - first;
    if span < limits::STRETCHES_TO_A_TREND * limits::SHORTEST_STRETCH as f32 {
        return None;
    }

    let slope = fit_slope(series, overdispersion)?;
    let rise_beyond_chance = span * (slope.value - series.margin(limits::MARGINS.fail, slope.standard_error));
    let allowed_rise = if series.settings.uses_own_level() {
        limits::OWN_STRETCH_ROOM.ln()
    } else {
        0.0
    };
    if rise_beyond_chance <= allowed_rise {
        return None;
    }

    // The line passes through the mean log ratio at the mean position.
    let mean = series.mean_of(&series.items);
    let distance_to_end = last - stats::mean(positions(&series.items))?;
    let log_ratio_at_end = mean.log_ratio + slope.value * distance_to_end;
    let standard_error_at_end = (overdispersion * mean.standard_error).hypot(distance_to_end * slope.standard_error);
    let log_limit = limit_at_end(series, standard_error_at_end);
    series.check_part(Test::Trend, Place::Everywhere, log_ratio_at_end, log_limit)
}

/// One slope for all sequences. Positions are centred within each, so that a long sequence with a high ratio throughout
/// does not look like a rise. None where no sequence has two positions.
fn fit_slope(series: &Series, overdispersion: f32) -> Option<Slope> {
    let (mut products, mut squares) = (0.0_f64, 0.0_f64);
    for sequence in &series.sequences {
        let items = &series.items[sequence.clone()];
        let mean_position = stats::mean(positions(items))?;
        for item in items {
            let distance = f64::from(item.position as f32 - mean_position);
            products += distance * f64::from(item.log_ratio);
            squares += distance * distance;
        }
    }
    if squares == 0.0 {
        return None;
    }
    Some(Slope {
        value: (products / squares) as f32,
        standard_error: overdispersion * series.deviation * (limits::CORRELATED_POSITIONS / squares as f32).sqrt(),
    })
}

/// The limit on the line's log ratio at the last position.
fn limit_at_end(series: &Series, standard_error: f32) -> f32 {
    // The rise has already passed the stricter quantile, so the milder one is enough here.
    let margin = series.margin(limits::MARGINS.doubt, standard_error);
    if series.settings.uses_own_level() {
        return series.part_limit() + margin;
    }
    let size = series.settings.size;
    series.log_extra_room + (size.room.fail.ln() + margin).max(size.least.fail.ln())
}
