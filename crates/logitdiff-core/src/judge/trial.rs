//! Runs every test on a sample.

use super::evidence::{Evidence, Test};
use super::sample::{Channel, Sample};
use super::series::Series;
use super::stretches::Stretches;
use super::{levels, offsets, slopes, spikes};

#[derive(Debug, Clone)]
pub struct Judgement {
    /// The RMS first.
    pub channels: Vec<ChannelSummary>,
    /// At most one piece for each test and channel. There is none where all is noise.
    pub evidence: Vec<Evidence>,
}

/// What one channel looks like, whether or not a test objects.
#[derive(Debug, Clone)]
pub struct ChannelSummary {
    pub channel: Channel,
    /// The geometric mean of the error's ratio to the noise, and the ratio at which that would fail.
    pub ratio: f32,
    pub limit: f32,
    /// The ratio at which a single position is in doubt, and the indices of the points that are.
    pub spike_limit: f32,
    pub spikes: Vec<usize>,
    /// Of the log ratio, from one position to the next.
    pub deviation: f32,
    /// The log ratio that a clean part of the run is expected to have, and the most that it may have.
    pub level: f32,
    pub clean: f32,
}

pub fn judge(sample: &Sample) -> Judgement {
    let mut judgement = Judgement {
        channels: Vec::new(),
        evidence: Vec::new(),
    };
    for &channel in sample.allowance.channels() {
        let series = Series::new(sample, channel);
        let stretches = Stretches::new(&series);
        let wander = stretches.wander();
        let size = levels::overall(&series, wander);
        let spikes = spikes::test(sample, &series);
        let found = [
            levels::test_size(&series, &size),
            stretches.test(wander),
            levels::test_bands(&series, wander),
            levels::test_columns(&series),
            levels::test_trend(&series, wander),
            spikes.evidence,
            slopes::test(sample, &series),
            offsets::test(sample, &series),
        ];
        judgement.evidence.extend(found.into_iter().flatten());
        judgement.channels.push(ChannelSummary {
            channel,
            ratio: size.log_ratio.exp().min(f32::MAX),
            limit: size.log_limits.fail.exp(),
            spike_limit: spikes.log_limit.exp().min(f32::MAX),
            spikes: spikes.points,
            deviation: series.deviation,
            level: series.level,
            clean: series.clean(),
        });
    }
    judgement
}

impl Judgement {
    pub fn failures(&self) -> impl Iterator<Item = &Evidence> + Clone {
        self.evidence.iter().filter(|evidence| evidence.fails)
    }

    pub fn fails(&self) -> bool {
        self.failures().next().is_some()
    }

    /// Whether `test` fails the sample or leaves it in doubt.
    pub fn has(&self, test: Test) -> bool {
        self.evidence.iter().any(|evidence| evidence.test == test)
    }

    pub fn rms(&self) -> &ChannelSummary {
        &self.channels[0]
    }

    /// The channel that shows the fault: the RMS, unless only the peak fails.
    pub fn failing_channel(&self) -> &ChannelSummary {
        let failing = self
            .failures()
            .filter(|evidence| !matches!(evidence.test, Test::Slope | Test::Offset));
        let fails = |summary: &&ChannelSummary| failing.clone().any(|evidence| evidence.channel == summary.channel);
        self.channels.iter().find(fails).unwrap_or(self.rms())
    }
}
