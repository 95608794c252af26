//! The test of single positions. Its limit follows the tail of the noise, and so grows with the number of positions.

use super::evidence::{Evidence, Place, Test};
use super::sample::{Channel, Point, Sample};
use super::series::Series;
use super::tail::fit_tails;
use crate::limits::{self, Thresholds};
use crate::stats;

pub struct Spikes {
    /// The log ratio at which an ordinary position is in doubt.
    pub log_limit: f32,
    /// Indices of the points in doubt or failing.
    pub points: Vec<usize>,
    pub evidence: Option<Evidence>,
}

pub fn test(sample: &Sample, series: &Series) -> Spikes {
    let bounds = Bounds::new(sample, series);
    let (mut points, mut found) = (Vec::new(), Vec::new());
    for (index, point) in sample.points.iter().enumerate() {
        if let Some(evidence) = bounds.weigh(point) {
            points.push(index);
            found.push(evidence);
        }
    }
    Spikes {
        log_limit: bounds.log_limits.doubt,
        points,
        evidence: Evidence::strongest(found),
    }
}

/// What one position is held to.
struct Bounds<'a> {
    series: &'a Series,
    /// The least noise to expect. A baseline that is quiet at one position is so by chance, and position 0 is as loud
    /// as it is in any sequence.
    typical_noise: f32,
    first_noise: f32,
    loudest_noise: Thresholds,
    log_limits: Thresholds,
}

impl<'a> Bounds<'a> {
    fn new(sample: &Sample, series: &'a Series) -> Self {
        let noise = |point: &Point| point.reading(series.channel).net_noise();
        let typical_noise = stats::median(sample.later_points().map(noise)).unwrap_or(0.0);
        let first_noise = stats::max(sample.first_points().map(noise))
            .unwrap_or(0.0)
            .max(typical_noise);
        let loudest_noise = if series.allowance.measured {
            Thresholds::both(stats::max(sample.later_points().map(noise)).unwrap_or(0.0))
        } else {
            // Rows that come close to unrelated may be the model's own tail.
            let related = sample
                .later_points()
                .filter(|point| point.rms.net_error() < unrelated_error(series, point));
            let errors = related.map(|point| point.rms.net_error());
            limits::OWN_LARGEST_NOISE_QUANTILES
                .map(|share| stats::quantile(errors.clone(), share).unwrap_or(0.0).max(typical_noise))
        };
        Self {
            series,
            typical_noise,
            first_noise,
            loudest_noise,
            log_limits: log_limits(sample, series, typical_noise),
        }
    }

    fn weigh(&self, point: &Point) -> Option<Evidence> {
        let (allowance, channel) = (&self.series.allowance, self.series.channel);
        let error = point.reading(channel).net_error();
        // No limit is under this, and most points need no closer look.
        let is_loud = error > limits::SPIKE_OVER_LARGEST_NOISE * self.typical_noise;
        if !is_loud || point.excused_up_to.is_some_and(|excused| point.rms.error <= excused) {
            return None;
        }
        let least_noise = if point.is_first {
            self.first_noise
        } else {
            self.typical_noise
        };
        let expected = point.reading(channel).net_noise().max(least_noise);

        let mut log_limits = self.log_limits;
        if point.is_first {
            let room = if allowance.measured {
                limits::FIRST_POSITION_ROOM
            } else {
                limits::OWN_FIRST_POSITION_ROOM
            };
            log_limits = log_limits.map(|limit| limit + room.ln());
        }
        if allowance.measured {
            let over_loudest = limits::SPIKE_OVER_LARGEST_NOISE * self.loudest_noise.fail / expected;
            log_limits = log_limits.map(|limit| limit.max(over_loudest.ln()));
        }
        // However heavy the tail, a row that has nothing to do with the reference's is no noise.
        if channel == Channel::Rms && !allowance.lossy {
            let uncapped = log_limits;
            log_limits = log_limits.with(self.loudest_noise, |limit, loudest| {
                let unrelated = unrelated_error(self.series, point).max(limits::UNRELATED_LEAD * loudest.max(expected));
                limit.min((unrelated / expected).ln())
            });
            // In a noisy model position 0 can be so even when it is correct, which only a baseline shows.
            if point.is_first && !allowance.measured {
                log_limits.fail = uncapped.fail;
            }
        }
        let place = Place::Point {
            sequence: point.sequence,
            position: point.position,
        };
        Evidence::weigh(Test::Spike, channel, place, error.ln() - expected.ln(), log_limits)
    }
}

fn unrelated_error(series: &Series, point: &Point) -> f32 {
    series.allowance.unrelated * point.scale
}

/// How far the noise's tail reaches in a run of this length, and no less than the least limits.
fn log_limits(sample: &Sample, series: &Series, typical_noise: f32) -> Thresholds {
    let log_ratios = || series.items.iter().map(|item| item.log_ratio);
    let (tails, level) = if series.allowance.uses_own_level() {
        // The run's own loudest positions are the ones on trial, so they are left out of the fit.
        let in_doubt = log_ratios()
            .filter(|&ratio| ratio > series.level + limits::OWN_SPIKE.doubt.ln())
            .count();
        (fit_tails(log_ratios().collect(), in_doubt + 1), 0.0)
    } else {
        // With the roles exchanged, the baseline shows how far noise stands out from noise.
        let centre = stats::median(log_ratios()).unwrap_or(0.0);
        let mirrored = sample.telling_points().map(|point| {
            let reading = point.reading(series.channel);
            reading.net_noise().ln() - (reading.net_error() / centre.exp()).max(typical_noise).ln()
        });
        let highest_level = series.log_room + series.allowance.size.least.doubt.ln();
        (fit_tails(mirrored.collect(), 0), centre.clamp(0.0, highest_level))
    };
    least_log_limits(series).with(limits::SPIKE_CHANCES, |least, chance| {
        let fitted = stats::max(
            tails
                .iter()
                .map(|tail| tail.reach(chance / series.allowance.run_size_over_sample)),
        );
        let reach = fitted.unwrap_or(least + limits::UNFITTED_TAIL_ROOM.ln());
        (reach + level).max(least + series.log_room)
    })
}

fn least_log_limits(series: &Series) -> Thresholds {
    if series.allowance.measured && !series.allowance.lossy {
        let limit = limits::SPIKE_DEVIATIONS * series.deviation;
        return Thresholds::both(limit.clamp(limits::SPIKE_IN_STEADY_NOISE.ln(), limits::SPIKE_IN_BURSTY_NOISE.ln()));
    }
    Thresholds {
        doubt: limits::OWN_SPIKE.doubt.ln() + series.level,
        fail: limits::OWN_SPIKE.fail.ln() + series.level.max(0.0),
    }
}
