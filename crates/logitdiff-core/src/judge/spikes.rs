//! The test of single positions. Its limit follows the tail of the noise, and so grows with the number of positions.

use super::alarm::{Alarm, Test};
use super::sample::{Channel, Point, Sample};
use super::series::{Series, takes_part};
use crate::{limits, stats};

pub struct Spikes {
    /// The excess at which an ordinary position is in doubt.
    pub limit: f32,
    /// Indices of the points in doubt or failing.
    pub points: Vec<usize>,
    pub alarm: Option<Alarm>,
}

pub fn test(sample: &Sample, series: &Series) -> Spikes {
    let (allowance, channel) = (&sample.allowance, series.channel);
    let noises = |first: bool| {
        sample
            .points
            .iter()
            .filter(move |point| point.first == first)
            .map(move |point| point.reading(channel).net_noise())
    };
    // A baseline that is quiet at one position is so by chance, and position 0 is as loud as it is in any sequence.
    let typical = stats::median(noises(false)).unwrap_or(0.0);
    let loudest_first = stats::max(noises(true)).unwrap_or(0.0).max(typical);
    let expected =
        |point: &Point| point.reading(channel).net_noise().max(if point.first { loudest_first } else { typical });

    let limits = limits(sample, series, typical);
    let unrelated = |point: &Point| allowance.unrelated * point.scale * if point.first { 1.5 } else { 1.0 };
    // For doubt and for failure. Without a baseline, rows that come close to unrelated may be the model's own tail.
    let loudest_noise = if allowance.measured {
        [stats::max(noises(false)).unwrap_or(0.0); 2]
    } else {
        let errors = sample.points.iter().filter(|point| !point.first).map(|point| (point, point.error.net_error()));
        let related = errors.filter(|(point, error)| *error < unrelated(point)).map(|(_, error)| error);
        [0.75, 0.99].map(|share| stats::quantile(related.clone(), share).unwrap_or(0.0).max(typical))
    };
    let first_room = limits::FIRST_POSITION_ROOM[usize::from(!allowance.measured)].ln();
    let alarm_at = |point: &Point| {
        let (error, expected) = (point.reading(channel).net_error(), expected(point));
        let mut limits = limits.map(|limit| limit + if point.first { first_room } else { 0.0 });
        if allowance.measured {
            limits = limits.map(|limit| limit.max((limits::SPIKE_OVER_LOUDEST * loudest_noise[1] / expected).ln()));
        }
        if channel == Channel::Error && !allowance.lossy {
            for (limit, loudest) in limits.iter_mut().zip(loudest_noise) {
                *limit =
                    limit.min((unrelated(point).max(limits::UNRELATED_LEAD * loudest.max(expected)) / expected).ln());
            }
        }
        Alarm::raise(Test::Spike, series, error.ln() - expected.ln(), limits)
    };
    // No limit is under this, and most points need no closer look.
    let is_loud =
        |point: &Point| point.reading(channel).net_error() > 2.0 * typical && !(point.excused && point.is_flip_sized());
    let loud = sample.points.iter().enumerate().filter(|(_, point)| is_loud(point));
    let (points, alarms): (Vec<usize>, Vec<_>) =
        loud.filter_map(|(index, point)| Some((index, Some(alarm_at(point)?)))).unzip();
    Spikes { limit: limits[0], points, alarm: Alarm::worst(alarms) }
}

/// For doubt and for failure.
fn limits(sample: &Sample, series: &Series, typical: f32) -> [f32; 2] {
    let own = series.allowance.uses_own_level();
    let centre = stats::median(series.items.iter().map(|item| item.excess)).unwrap_or(0.0);
    let (tail, skipped): (Vec<f32>, usize) = if own {
        // The run's own loudest positions are the ones on trial, so they are left out of the fit.
        let on_trial =
            series.items.iter().filter(|item| item.excess > series.level + limits::OWN_SPIKE[0].ln()).count();
        (series.items.iter().map(|item| item.excess).collect(), (series.items.len() / 100).max(on_trial + 1))
    } else {
        // With the roles exchanged, the baseline shows how far noise stands out from noise.
        let points = sample.points.iter().filter(|point| takes_part(point) && !point.first);
        let mirrored = points
            .map(|point| point.reading(series.channel))
            .map(|reading| reading.net_noise().ln() - (reading.net_error() / centre.exp()).max(typical).ln());
        (mirrored.collect(), 0)
    };
    let least = if series.allowance.measured && !series.allowance.lossy {
        let [low, high] = limits::LEAST_SPIKE.map(f32::ln);
        [(limits::SPIKE_DEVIATIONS * series.deviation).clamp(low, high); 2]
    } else {
        [limits::OWN_SPIKE[0].ln() + series.level, limits::OWN_SPIKE[1].ln() + series.level.max(0.0)]
    };
    // A tail may grow heavier further out, which only a fit to its end shows.
    let fits = [(tail.len() / 8).clamp(8, 200), (tail.len() / 40).clamp(24, 200)];
    let fits = fits
        .into_iter()
        .filter(|&fitted| fitted <= fits[0])
        .filter_map(|fitted| Tail::fit(tail.clone(), skipped, fitted));
    let fits: Vec<Tail> = fits.collect();
    let level = if own { 0.0 } else { centre.clamp(0.0, series.room + limits::MEASURED.least[0].ln()) };
    std::array::from_fn(|grade| {
        let reach = stats::max(fits.iter().map(|tail| tail.reach(limits::SPIKE_CHANCES[grade])))
            .unwrap_or(least[grade] + 2_f32.ln());
        (reach + level).max(least[grade] + series.room)
    })
}

/// An exponential tail of log ratios, which is a power law of the ratios: heavier than real noise, so on the safe side.
struct Tail {
    threshold: f32,
    /// How many values lie above the threshold, and how many of those were fitted.
    above: f32,
    fitted: f32,
    decay: f32,
}

impl Tail {
    fn fit(mut values: Vec<f32>, skipped: usize, fitted: usize) -> Option<Self> {
        let fitted = fitted.min(values.len().saturating_sub(skipped) / 2);
        if fitted < 4 {
            return None;
        }
        let above = skipped + fitted;
        values.select_nth_unstable_by(above, |a, b| b.total_cmp(a));
        values[..above].sort_unstable_by(|a, b| b.total_cmp(a));
        // In an exponential tail, the gap under the i-th largest value is on average the decay over i.
        let decay = stats::mean((skipped..above).map(|rank| (rank + 1) as f32 * (values[rank] - values[rank + 1])))?;
        Some(Self { threshold: values[above], above: above as f32, fitted: fitted as f32, decay })
    }

    /// The value that as many new ones exceed with this chance, allowing for the doubt in the fitted decay.
    fn reach(&self, chance: f32) -> f32 {
        self.threshold + self.decay * self.fitted * ((self.above / chance).powf(self.fitted.recip()) - 1.0)
    }
}
