//! Is the error too large at too many positions, wherever they lie?
//!
//! The other tests take their margins from the run's own scatter. A fault at every third position widens that scatter,
//! and so the limits that should catch it. This test takes nothing from the run. It asks whether the run stays under the
//! noisiest one that could pass: one whose log ratios are normal, with the largest deviation that noise is known to
//! have, about the mean at which a whole run is in doubt.
//!
//! ```text
//! in doubt if more than   share × n + 3.3 × √(3 × share × n)   of the n positions have a ratio over
//!                         mean in doubt × e^(z × largest deviation)
//! ```
//!
//! It is asked for the shares 25%, 10%, 2% and 0.2%, with z the normal quantile of each. The square root is what chance may
//! add to a count, where three neighbours count as one. A larger or more frequent fault can only raise the count.
//! Where a baseline has such bursts of its own, their number is added to share × n.
//!
//! For example, a baseline measured the noise of 400 rows of logits. For the share of 10% the ratio is
//! 1.3 × e^(1.28 × 0.6) = 2.8, and the run is in doubt if more than 40 + 36 = 76 positions are over it.

use super::evidence::{Evidence, Place, Test};
use super::sample::Sample;
use super::series::Series;
use crate::limits::{self, Thresholds};
use crate::stats;

pub fn test(sample: &Sample, series: &Series) -> Option<Evidence> {
    let settings = &sample.settings;
    if !settings.judges_size {
        return None;
    }
    let mut log_ratios = Vec::with_capacity(sample.points.len());
    for point in sample.later_points() {
        let is_excused = matches!(point.excused_up_to, Some(excused) if point.rms.error <= excused);
        if !is_excused {
            log_ratios.push(point.reading(series.channel).log_ratio());
        }
    }

    let positions = log_ratios.len() as f32;
    let mut found = Vec::new();
    for (share, z) in limits::LOUD_SHARES {
        let log_limit = settings.size.least.doubt.ln() + series.log_extra_room + z * settings.largest_deviation();
        let expected = share * positions + bursts_of_baseline(sample, series, log_limit);
        let by_chance = limits::MARGINS.fail * (limits::CORRELATED_POSITIONS * expected).sqrt();
        let allowed = (expected + by_chance).floor();
        // No more than the allowed count may lie over the limit, so this is the loudest that must not.
        let first_too_many = (positions - allowed - 1.0) / (positions - 1.0);
        if !(0.0..=1.0).contains(&first_too_many) {
            continue;
        }
        let log_ratio = stats::quantile(log_ratios.iter().copied(), first_too_many)?;
        let place = Place::Scattered {
            positions: allowed as u32 + 1,
        };
        let evidence = Evidence::if_past(
            Test::Share,
            series.channel,
            place,
            log_ratio,
            Thresholds::both(log_limit),
        );
        // Flips in a mixture of experts also make many positions loud, so this alone proves no bug.
        found.extend(evidence.map(|evidence| Evidence {
            fails: false,
            ..evidence
        }));
    }
    Evidence::strongest(found)
}

/// At how many positions the baseline's error stands this far over its own median, as after flips in a mixture.
fn bursts_of_baseline(sample: &Sample, series: &Series, log_limit: f32) -> f32 {
    let noises = sample
        .later_points()
        .map(|point| point.reading(series.channel).net_noise());
    match stats::median(noises.clone()) {
        Some(median) if sample.settings.measured => {
            let loud = median * log_limit.exp();
            noises.filter(|&noise| noise > loud).count() as f32
        }
        _ => 0.0,
    }
}
