//! Runs every test on a sample, and collects what they find.

use super::evidence::{Evidence, Test};
use super::reading::Channel;
use super::sample::Sample;
use super::series::Series;
use super::stretches::Stretches;
use super::{levels, offsets, shares, slopes, spikes, trend};

#[derive(Debug, Clone)]
pub struct Judgement {
    /// The RMS, and then the peak if the sample has one.
    pub channels: Vec<ChannelSummary>,
    /// The strongest objection of each test on each channel. It is empty where all is noise.
    pub evidence: Vec<Evidence>,
}

/// One channel's figures, whether or not a test objects. A ratio is a position's error over its noise.
#[derive(Debug, Clone)]
pub struct ChannelSummary {
    pub channel: Channel,
    /// The geometric mean of the ratios.
    pub ratio: f32,
    /// The value of `ratio` above which the run fails.
    pub limit: f32,
    /// The ratio above which a single position is in doubt.
    pub spike_limit: f32,
    /// The ratio above which it fails.
    pub failing_spike: f32,
    /// The indices, in the sample, of the points that are spikes: in doubt or failing.
    pub spikes: Vec<usize>,
    /// The standard deviation of the log ratio among neighbouring positions.
    pub deviation: f32,
    /// The log ratio that a clean part of the run is expected to have.
    pub level: f32,
    /// The highest mean log ratio at which a part of the run is still called clean.
    pub clean: f32,
}

pub fn judge(sample: &Sample) -> Judgement {
    let mut judgement = Judgement {
        channels: Vec::new(),
        evidence: Vec::new(),
    };
    for &channel in sample.settings.channels() {
        let series = Series::new(sample, channel);
        let stretches = Stretches::new(&series);
        let overdispersion = stretches.overdispersion();
        let size = levels::overall(&series, overdispersion);
        let spikes = spikes::test(sample, &series);
        let found = [
            levels::test_size(&series, &size),
            stretches.test(overdispersion),
            levels::test_bands(&series, overdispersion),
            levels::test_columns(&series),
            trend::test(&series, overdispersion),
            spikes.evidence,
            shares::test(sample, &series),
            slopes::test(sample, &series),
            offsets::test(sample, &series),
        ];
        judgement.evidence.extend(found.into_iter().flatten());
        judgement.channels.push(ChannelSummary {
            channel,
            ratio: size.log_ratio.exp().min(f32::MAX),
            limit: size.log_limits.fail.exp(),
            spike_limit: spikes.log_limits.doubt.exp().min(f32::MAX),
            failing_spike: spikes.log_limits.fail.exp().min(f32::MAX),
            spikes: spikes.points,
            deviation: series.deviation,
            level: series.level,
            clean: series.highest_clean_level(),
        });
    }
    judgement
}

impl Judgement {
    /// The evidence that fails the run, without that which only leaves it in doubt.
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

    /// The channel whose ratios show the fault: the RMS, unless only the peak's ratios fail.
    pub fn failing_channel(&self) -> &ChannelSummary {
        for summary in &self.channels {
            for evidence in self.failures() {
                let is_about_ratios = !matches!(evidence.test, Test::Slope | Test::Offset);
                if is_about_ratios && evidence.channel == summary.channel {
                    return summary;
                }
            }
        }
        self.rms()
    }
}
