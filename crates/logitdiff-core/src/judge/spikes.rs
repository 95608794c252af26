//! Is the error at a single position too large to be noise?
//!
//! Such a position is a **spike**. Its ratio is its error (the candidate's distance from the reference) over the noise
//! expected there (a correct run's distance). Noise has a heavy tail, so the largest ratio of a correct run grows with
//! the run's length, and no fixed limit fits. The limit on the ratio is
//!
//! ```text
//! limit = min( max(tail limit, least limit), unrelated limit )
//! ```
//!
//! There are two such limits. Past the lower one the run is **in doubt**, which makes it `inconclusive`. Past the
//! higher one it fails, which makes it `diverged`.
//!
//! - The **tail limit** is the ratio that noise alone passes, anywhere in the run, with a chance of 0.1% (1% for
//!   doubt). `tail` extrapolates it from the largest ratios that noise is seen to have. A spike must not raise its own
//!   limit, so with a baseline the two runs change places for this: the fit is to the baseline's error over the
//!   candidate's.
//! - The **least limit** is a lower bound, in case that tail happens to look light. With a baseline it is e^(13 σ),
//!   kept between 5 and 12, where σ is the standard deviation of the ratio's logarithm. An error within twice the
//!   baseline's largest is no spike either. Without a baseline, or for a candidate that is lossy on purpose, it is 25
//!   (16 for doubt) times the ratio of the run's least erroneous part.
//! - The **unrelated limit** is an upper bound, in case the tail looks heavy. An RMS error of half the logits' standard
//!   deviation means a row that has nothing to do with the reference's, provided that it is also 5 times the largest
//!   noise. It does not apply to a lossy candidate, or to the test of a row's largest difference.
//!
//! For example, a baseline's error is 0.06 at each of 100 positions, and the logits' standard deviation is 3. The
//! candidate's error is about the same, with σ = 0.2, but is 1.2 at one position: a ratio of 20. The baseline's error
//! never stands far over the candidate's, so the tail limit is about 1. The least limit is e^2.6 = 13, kept to 12. The
//! unrelated limit is 1.5 / 0.06 = 25. So the limit is 12, and the position fails.
//!
//! Correct runs can have a far larger error at position 0. There the tail limit and the least limit are doubled, or
//! tripled without a baseline.
//!
//! The code uses each position's *net* error and noise, which `reading` corrects for rounding, and works on logarithms.

use super::evidence::{Evidence, Place, Test};
use super::reading::Channel;
use super::sample::{Point, Sample, TestSettings};
use super::series::{Series, log_ratios};
use super::tail::Tails;
use crate::limits::{self, Thresholds};
use crate::stats;

pub struct Spikes {
    /// The log ratios above which an ordinary position is in doubt, and fails.
    pub log_limits: Thresholds,
    /// The indices, in the sample, of the points that are in doubt or fail.
    pub points: Vec<usize>,
    /// For the worst of them.
    pub evidence: Option<Evidence>,
}

pub fn test(sample: &Sample, series: &Series) -> Spikes {
    let test = SpikeTest::new(sample, series);
    let (mut points, mut found) = (Vec::new(), Vec::new());
    for (index, point) in sample.points.iter().enumerate() {
        if let Some(evidence) = test.check(point) {
            points.push(index);
            found.push(evidence);
        }
    }
    Spikes {
        log_limits: test.run_log_limits,
        points,
        evidence: Evidence::strongest(found),
    }
}

/// The figures of the whole run from which each position's limit follows.
struct SpikeTest<'a> {
    settings: &'a TestSettings,
    channel: Channel,
    /// The median noise after position 0.
    median_noise: f32,
    /// The largest noise at position 0 of any sequence, and at least the median.
    first_noise: f32,
    /// The largest noise after position 0. Without a baseline it is an estimate, which is lower for doubt.
    largest_noise: Thresholds,
    /// The logarithm of max(tail limit, least limit).
    run_log_limits: Thresholds,
}

impl<'a> SpikeTest<'a> {
    fn new(sample: &'a Sample, series: &Series) -> Self {
        let noise = |point: &Point| point.reading(series.channel).net_noise();
        let median_noise = stats::median(sample.later_points().map(noise)).unwrap_or(0.0);
        let first_noise = stats::max(sample.first_points().map(noise)).unwrap_or(0.0);
        let largest_noise = if sample.settings.measured {
            Thresholds::both(stats::max(sample.later_points().map(noise)).unwrap_or(0.0))
        } else {
            largest_noise_from_own_errors(sample).at_least(median_noise)
        };
        Self {
            settings: &sample.settings,
            channel: series.channel,
            median_noise,
            first_noise: first_noise.max(median_noise),
            largest_noise,
            run_log_limits: run_log_limits(sample, series, median_noise),
        }
    }

    /// Returns evidence if the point is a spike.
    fn check(&self, point: &Point) -> Option<Evidence> {
        let reading = point.reading(self.channel);
        let error = reading.net_error();
        // No limit is under this, so most points need no closer look.
        let is_suspect = error > limits::SPIKE_OVER_LARGEST_NOISE * self.median_noise;
        // A routing flip, for one, is known to be harmless.
        let is_excused = matches!(point.excused_up_to, Some(excused) if point.rms.error <= excused);
        if !is_suspect || is_excused {
            return None;
        }

        // The baseline's error at one position can be small by chance, so at least its median is expected.
        let least_noise = if point.is_first {
            self.first_noise
        } else {
            self.median_noise
        };
        let expected_noise = reading.net_noise().max(least_noise);
        let log_ratio = error.ln() - expected_noise.ln();
        let log_limits = self.log_limits_at(point, expected_noise);
        let place = Place::Point {
            sequence: point.sequence,
            position: point.position,
        };
        Evidence::if_past(Test::Spike, self.channel, place, log_ratio, log_limits)
    }

    /// The limits on the logarithm of this point's error over `expected_noise`.
    fn log_limits_at(&self, point: &Point, expected_noise: f32) -> Thresholds {
        let has_baseline = self.settings.measured;
        let mut log_limits = self.run_log_limits;
        if point.is_first {
            let room = if has_baseline {
                limits::FIRST_POSITION_ROOM
            } else {
                limits::OWN_FIRST_POSITION_ROOM
            };
            log_limits = log_limits.plus(room.ln());
        }
        if has_baseline {
            let near_largest_noise = limits::SPIKE_OVER_LARGEST_NOISE * self.largest_noise.fail / expected_noise;
            log_limits = log_limits.at_least(near_largest_noise.ln());
        }

        // The unrelated limit is one on the RMS. A candidate that is lossy on purpose may pass it at a few positions.
        if self.channel == Channel::Rms && !self.settings.lossy {
            let for_doubt = self.unrelated_log_limit(point, expected_noise, self.largest_noise.doubt);
            log_limits.doubt = log_limits.doubt.min(for_doubt);
            // In a noisy model even a correct position 0 can look unrelated, which only a baseline would show.
            if has_baseline || !point.is_first {
                let for_failure = self.unrelated_log_limit(point, expected_noise, self.largest_noise.fail);
                log_limits.fail = log_limits.fail.min(for_failure);
            }
        }
        log_limits
    }

    fn unrelated_log_limit(&self, point: &Point, expected_noise: f32, largest_noise: f32) -> f32 {
        let far_over_noise = limits::UNRELATED_LEAD * largest_noise.max(expected_noise);
        let error = unrelated_error(self.settings, point).max(far_over_noise);
        (error / expected_noise).ln()
    }
}

/// The RMS error from which the point's row has nothing to do with the reference's.
fn unrelated_error(settings: &TestSettings, point: &Point) -> f32 {
    settings.unrelated * point.scale
}

/// Without a baseline, high quantiles of the candidate's own errors stand for the largest noise. Unrelated rows are
/// left out, as they are the suspects. Rows that only come close stay in, as they may be the model's own tail.
fn largest_noise_from_own_errors(sample: &Sample) -> Thresholds {
    let mut errors = Vec::with_capacity(sample.points.len());
    for point in sample.later_points() {
        let error = point.rms.net_error();
        if error < unrelated_error(&sample.settings, point) {
            errors.push(error);
        }
    }
    let quantiles = limits::OWN_LARGEST_NOISE_QUANTILES;
    Thresholds {
        doubt: stats::quantile(errors.clone(), quantiles.doubt).unwrap_or(0.0),
        fail: stats::quantile(errors, quantiles.fail).unwrap_or(0.0),
    }
}

/// The logarithm of max(tail limit, least limit), for doubt and for failure.
fn run_log_limits(sample: &Sample, series: &Series, median_noise: f32) -> Thresholds {
    let tail = if series.settings.uses_own_level() {
        NoiseTail::of_candidate(series)
    } else {
        NoiseTail::of_baseline(sample, series, median_noise)
    };
    let least = least_log_limits(series);
    Thresholds {
        doubt: tail.log_limit(series, limits::SPIKE_CHANCES.doubt, least.doubt),
        fail: tail.log_limit(series, limits::SPIKE_CHANCES.fail, least.fail),
    }
}

fn least_log_limits(series: &Series) -> Thresholds {
    if series.settings.measured && !series.settings.lossy {
        let (lowest, highest) = (limits::SPIKE_IN_STEADY_NOISE.ln(), limits::SPIKE_IN_BURSTY_NOISE.ln());
        return Thresholds::both((limits::SPIKE_DEVIATIONS * series.deviation).clamp(lowest, highest));
    }
    // `level` is the log ratio of the run's least erroneous part. A run that is quieter than the assumed noise is in
    // doubt sooner, but does not fail sooner.
    Thresholds {
        doubt: limits::OWN_SPIKE.doubt.ln() + series.level,
        fail: limits::OWN_SPIKE.fail.ln() + series.level.max(0.0),
    }
}

/// The tail of the log ratios that noise alone gives.
struct NoiseTail {
    fits: Tails,
    /// What must be added to a fitted value to compare it with the candidate's log ratios.
    shift: f32,
}

impl NoiseTail {
    /// The candidate must not set its own limit. So the two runs change places: we fit how far the baseline's error
    /// stands over the candidate's, which a spike in the candidate cannot raise.
    fn of_baseline(sample: &Sample, series: &Series, median_noise: f32) -> Self {
        // The candidate's errors are scaled to the baseline's size for the fit, and `shift` undoes that.
        let median_log_ratio = stats::median(log_ratios(&series.items)).unwrap_or(0.0);
        let mut reversed_log_ratios = Vec::with_capacity(series.items.len());
        for point in sample.informative_points() {
            let reading = point.reading(series.channel);
            let scaled_error = reading.net_error() / median_log_ratio.exp();
            reversed_log_ratios.push(reading.net_noise().ln() - scaled_error.max(median_noise).ln());
        }
        // The shift is capped at the overall ratio of a correct run, so that a large error cannot raise its own limit.
        let largest_shift = series.log_extra_room + series.settings.size.least.doubt.ln();
        Self {
            fits: Tails::fit(reversed_log_ratios, 0),
            shift: median_log_ratio.clamp(0.0, largest_shift),
        }
    }

    /// Where no baseline shows the tail, the candidate's own log ratios must. The suspects are left out of the fit: all
    /// that are over the least limit for doubt, and the next largest.
    fn of_candidate(series: &Series) -> Self {
        let suspect_above = series.level + limits::OWN_SPIKE.doubt.ln();
        let suspects = log_ratios(&series.items).filter(|&value| value > suspect_above).count();
        Self {
            fits: Tails::fit(log_ratios(&series.items).collect(), suspects + 1),
            shift: 0.0,
        }
    }

    /// The log ratio that noise passes with this chance, and no less than `least`.
    fn log_limit(&self, series: &Series, chance: f32, least: f32) -> f32 {
        // A sample holds the worst positions of a larger run, and the chance is for all of that run.
        let chance_in_sample = chance / series.settings.run_size_over_sample;
        let without_fit = least + limits::UNFITTED_TAIL_ROOM.ln();
        let reach = self.fits.reach(chance_in_sample).unwrap_or(without_fit);
        (reach + self.shift).max(least + series.log_extra_room)
    }
}
