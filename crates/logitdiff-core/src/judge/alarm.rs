//! Runs every test on a sample. This is the one judge, of logits, of layers and of planted faults alike.

use super::sample::{Channel, Sample};
use super::series::Series;
use super::{levels, slopes, spikes};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Test {
    Size,
    Stretch,
    Band,
    Column,
    Trend,
    Spike,
    Slope,
    Range,
}

#[derive(Debug, Clone, Copy)]
pub struct Alarm {
    pub test: Test,
    pub channel: Channel,
    /// False where the evidence only leaves the run in doubt.
    pub fails: bool,
    pub ratio: f32,
    /// The ratio that would fail.
    pub limit: f32,
}

impl Alarm {
    /// `limits` are the excesses for doubt and for failure.
    pub(super) fn raise(test: Test, series: &Series, excess: f32, limits: [f32; 2]) -> Option<Self> {
        (excess > limits[0].min(limits[1])).then(|| Self {
            test,
            channel: series.channel,
            fails: excess > limits[1],
            ratio: excess.exp().min(f32::MAX),
            limit: limits[1].exp(),
        })
    }

    pub(super) fn worst(alarms: impl IntoIterator<Item = Option<Self>>) -> Option<Self> {
        alarms.into_iter().flatten().max_by(|a, b| (a.ratio / a.limit).total_cmp(&(b.ratio / b.limit)))
    }
}

/// What the tests found on one channel.
#[derive(Debug, Clone)]
pub struct Reckoning {
    pub channel: Channel,
    /// The geometric mean of the error's ratio to the noise, and the ratio at which that would fail.
    pub ratio: f32,
    pub limit: f32,
    /// The ratio at which a single position is in doubt, and the indices of the points that are.
    pub spike_limit: f32,
    pub spikes: Vec<usize>,
    pub deviation: f32,
    /// The excess of a clean part of the run, and the most that it may have.
    pub level: f32,
    pub clean: f32,
}

#[derive(Debug, Clone)]
pub struct Judgement {
    /// The error's channel first.
    pub channels: Vec<Reckoning>,
    pub alarms: Vec<Alarm>,
}

impl Judgement {
    pub fn fails(&self) -> bool {
        self.alarms.iter().any(|alarm| alarm.fails)
    }

    pub fn error(&self) -> &Reckoning {
        &self.channels[0]
    }

    /// The channel that shows the fault: the error's, unless only the peak fails.
    pub fn telling(&self) -> &Reckoning {
        let fails = |reckoning: &&Reckoning| {
            self.alarms
                .iter()
                .any(|alarm| alarm.fails && alarm.channel == reckoning.channel && alarm.test != Test::Slope)
        };
        self.channels.iter().find(fails).unwrap_or(self.error())
    }
}

pub fn judge(sample: &Sample) -> Judgement {
    let mut judgement = Judgement { channels: Vec::new(), alarms: Vec::new() };
    for &channel in sample.allowance.channels() {
        let series = Series::new(sample, channel);
        let (levels, spikes) = (levels::test(&series), spikes::test(sample, &series));
        let slope = (channel == Channel::Error).then(|| slopes::test(sample, &series)).flatten();
        judgement.alarms.extend(levels.alarms.into_iter().chain(spikes.alarm).chain(slope));
        judgement.channels.push(Reckoning {
            channel,
            ratio: levels.size.excess.exp().min(f32::MAX),
            limit: levels.size.limits[1].exp(),
            spike_limit: spikes.limit.exp().min(f32::MAX),
            spikes: spikes.points,
            deviation: series.deviation,
            level: series.level,
            clean: series.clean(),
        });
    }
    judgement
}
