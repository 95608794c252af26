//! Takes each hidden state to the judge, and finds the first that leaves the noise.

use serde::Serialize;

use crate::align::{StateKind, StateName};
use crate::floor::{Floor, state_sample};
use crate::judge::{ChannelSummary, Point, Sample};
use crate::measure::Role;
use crate::routing::{Flips, Target, judge_with_flips};
use crate::selection::Selection;
use crate::{limits, stats};

/// How many columns of positions the map of layers has at the most.
const MAP_COLUMNS: u32 = 96;

pub struct Layers {
    /// In the order of computation.
    pub results: Vec<LayerResult>,
    pub divergence: Option<Divergence>,
    /// Whether a result of the model beside its scores, such as a pooled embedding, leaves the noise.
    pub has_wrong_output: bool,
    pub map: LayerMap,
}

#[derive(Clone, Serialize)]
#[cfg_attr(feature = "schemars", derive(schemars::JsonSchema))]
pub struct LayerResult {
    pub name: String,
    /// Null for an activation with no number in its name.
    pub layer: Option<usize>,
    /// Medians over positions: relative for hidden states, and absolute for routers and gates.
    pub error: f32,
    pub noise: f32,
    pub ratio: f32,
    pub diverged: bool,
}

/// The first state that leaves the noise.
pub struct Divergence {
    pub state: StateName,
    /// Where it is loud, and its median ratio to the noise there.
    pub positions: Vec<u32>,
    pub ratio: f32,
    pub is_mostly_loud: bool,
}

/// For each block, the loudest ratio to the noise in each band of positions.
#[derive(Clone)]
pub struct LayerMap {
    pub positions_a_column: u32,
    pub rows: Vec<LayerRow>,
}

#[derive(Clone)]
pub struct LayerRow {
    pub layer: usize,
    pub ratios: Vec<Option<f32>>,
}

pub fn judge_layers(selection: &Selection, floor: &Floor, flips: &Flips) -> Option<Layers> {
    let states = &selection.setup().states;
    if states.is_empty() {
        return None;
    }
    let last_position = selection.positions().map(|position| position.index).max()?;
    let map = LayerMap {
        positions_a_column: last_position / MAP_COLUMNS + 1,
        rows: Vec::new(),
    };
    let mut layers = Layers {
        results: Vec::new(),
        divergence: None,
        has_wrong_output: false,
        map,
    };
    for (index, state) in states.iter().enumerate() {
        let Some(mut sample) = state_sample(selection, floor, index) else {
            continue;
        };
        let judgement = judge_with_flips(selection, flips, Role::Candidate, Target::State(index), &mut sample);
        layers.results.push(LayerResult {
            name: state.stored.clone(),
            layer: state.layer,
            error: stats::median(sample.points.iter().map(|point| point.rms.error))?,
            noise: stats::median(sample.points.iter().map(|point| point.rms.noise))?,
            ratio: judgement.rms().ratio,
            diverged: judgement.fails(),
        });
        if judgement.fails() && layers.divergence.is_none() {
            layers.divergence = Some(divergence(state, &sample, judgement.rms()));
        }
        layers.has_wrong_output |= judgement.fails() && state.kind == StateKind::Output;
        if let Some(layer) = state.layer.filter(|_| state.is_block()) {
            layers.map.add_row(layer, &sample, last_position);
        }
    }
    Some(layers)
}

fn divergence(state: &StateName, sample: &Sample, summary: &ChannelSummary) -> Divergence {
    let threshold = summary.clean + limits::HIGH_ERROR_DEVIATIONS * summary.deviation;
    let loud = || sample.points.iter().filter(|point| point.rms.log_ratio() > threshold);
    let mut positions: Vec<u32> = loud().map(|point| point.position).collect();
    positions.sort_unstable();
    positions.dedup();
    Divergence {
        state: state.clone(),
        positions,
        ratio: stats::median(loud().map(Point::ratio)).unwrap_or(summary.ratio),
        is_mostly_loud: 2 * loud().count() > sample.points.len(),
    }
}

impl LayerMap {
    fn add_row(&mut self, layer: usize, sample: &Sample, last_position: u32) {
        let column = |position: u32| (position / self.positions_a_column) as usize;
        let mut ratios: Vec<Option<f32>> = vec![None; column(last_position) + 1];
        for point in &sample.points {
            let cell = &mut ratios[column(point.position)];
            *cell = Some(point.ratio().max(cell.unwrap_or(0.0)));
        }
        self.rows.push(LayerRow { layer, ratios });
    }
}
