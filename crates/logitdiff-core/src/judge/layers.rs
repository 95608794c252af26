//! Holds each hidden state against the baseline's error at the same depth.

use super::Judged;
use super::alarm::{Judgement, judge};
use super::floor::{Floor, fp32_room};
use super::routing::Flips;
use super::sample::{Allowance, Point, Reading, Sample};
use crate::align::{StateKind, StateName};
use crate::limits::{self, typical_error};
use crate::report::body::{LayerResult, LayersReport};
use crate::wording::{listed, times};
use crate::{Precision, stats};

/// How many columns of positions the map of layers has at the most.
const MAP_COLUMNS: u32 = 96;
const LISTED_POSITIONS: usize = 32;

/// For each block, the loudest ratio to the noise in each band of positions.
#[derive(Clone, Default)]
pub struct LayerMap {
    pub positions_a_column: u32,
    pub rows: Vec<(usize, Vec<Option<f32>>)>,
}

/// The candidate's error and the noise of one state, at each judged position.
pub fn state_sample(judged: &Judged, floor: &Floor, state: usize) -> Option<Sample> {
    let kind = judged.measurements.setup.states[state].kind;
    let errors = |point: &Point| Some(judged.position(point).states.as_ref()?.errors.get(state)?.map(f32::from));
    // Rows whose logits hold NaN count here too, since a layer is where that starts.
    let all_first = judged.all_first();
    let points: Vec<Point> = judged.rows.iter().map(|row| judged.point(row, all_first)).collect();
    let baseline = points.iter().filter_map(|point| Some(errors(point)?[1])).filter(|noise| noise.is_normal());
    // Router logits are about 1 in size, and the other errors are relative already.
    let assumed = typical_error(floor.precision) * if kind == StateKind::Gates { 0.25 } else { 1.0 };
    let least = match floor.precision {
        Precision::Fp32 => 0.1 * assumed,
        precision if kind == StateKind::Gates => 0.01 * precision.output_step(),
        precision => 0.1 * precision.output_step(),
    };
    let typical = stats::median(baseline).filter(|_| floor.sample.allowance.measured);
    let reading = |point: &Point| {
        let [error, own] = errors(point).filter(|[error, _]| !error.is_nan())?;
        let noise = match typical {
            Some(typical) if own.is_finite() && own > limits::SILENT_POSITION * typical => own,
            Some(typical) => typical,
            None => assumed,
        };
        let angles = typical_error(Precision::Fp32) * point.position as f32 / limits::ANGLE_ERROR_POSITION;
        let noise = noise.max(least).max(angles);
        let softening = limits::SILENT_POSITION * typical.map_or(noise, |typical| typical.max(least).min(noise));
        let error = Reading { error: error.min(1e9), noise, shared: 0.0, softening };
        Some(Point { error, scale: 1.0, entries: u32::MAX, ..*point })
    };
    let points: Vec<Point> = points.iter().filter_map(reading).collect();
    let level = stats::median(points.iter().map(|point| point.error.noise))? / typical_error(Precision::Fp32);
    let room = limits::LAYER_ROOM * if floor.precision == Precision::Fp32 { fp32_room(level) } else { 1.0 };
    let allowance = Allowance {
        measured: typical.is_some(),
        band: if typical.is_some() { limits::MEASURED } else { limits::ASSUMED },
        room,
        slope: None,
        has_peaks: false,
        unrelated: 1.0,
        ..floor.sample.allowance
    };
    Some(Sample { points, allowance })
}

pub fn judge_layers(judged: &Judged, floor: &Floor, flips: &Flips) -> Option<(LayersReport, LayerMap)> {
    let names = &judged.measurements.setup.states;
    let longest = judged.positions().map(|position| position.index).max().filter(|_| !names.is_empty())?;
    let mut map = LayerMap { positions_a_column: longest / MAP_COLUMNS + 1, rows: Vec::new() };
    let (mut results, mut first) = (Vec::new(), None);
    for (state, name) in names.iter().enumerate() {
        let Some(mut sample) = state_sample(judged, floor, state) else { continue };
        flips.excuse(judged, &mut sample, state);
        let judgement = judge(&sample);
        let median =
            |figure: fn(&Reading) -> f32| stats::median(sample.points.iter().map(|point| figure(&point.error)));
        results.push(LayerResult {
            name: name.stored.clone(),
            layer: name.layer,
            error: median(|reading| reading.error)?,
            noise: median(|reading| reading.noise)?,
            ratio: judgement.error().ratio,
            diverged: judgement.fails(),
        });
        if judgement.fails() && first.is_none() {
            first = Some(divergence(name, &sample, &judgement));
        }
        if name.kind == StateKind::Block {
            let mut row = vec![None; (longest / map.positions_a_column + 1) as usize];
            for point in &sample.points {
                let cell: &mut Option<f32> = &mut row[(point.position / map.positions_a_column) as usize];
                *cell = Some(point.ratio().max(cell.unwrap_or(0.0)));
            }
            map.rows.push((name.layer, row));
        }
    }
    let mut report = first.unwrap_or_else(|| LayersReport { summary: build_up(&results), ..LayersReport::default() });
    report.states = results;
    Some((report, map))
}

fn divergence(name: &StateName, sample: &Sample, judgement: &Judgement) -> LayersReport {
    let reckoning = judgement.error();
    let threshold = reckoning.clean + 2.0 * reckoning.deviation;
    let loud = || sample.points.iter().filter(|point| point.error.excess() > threshold);
    let mut positions: Vec<u32> = loud().map(|point| point.position).collect();
    positions.sort_unstable();
    positions.dedup();
    let ratio = stats::median(loud().map(Point::ratio)).unwrap_or(reckoning.ratio);
    let extent = match positions.first() {
        _ if 2 * loud().count() > sample.points.len() => "at most positions".to_owned(),
        Some(first) if positions.len() > 6 => format!("at {} positions, from {first} on", positions.len()),
        Some(_) => format!("at {}", listed("position", &positions)),
        None => "overall".to_owned(),
    };
    let part = match name.kind {
        StateKind::Attention => ", in its attention",
        StateKind::Router => ", at its router's input or in the router",
        StateKind::Gates => ", in the weights that it gives its experts",
        StateKind::Mlp => ", in its MLP or its experts",
        StateKind::Block => "",
    };
    positions.truncate(LISTED_POSITIONS);
    LayersReport {
        first_divergent: Some(name.layer),
        first_divergent_state: Some(name.stored.clone()),
        summary: format!("Layer {} is the first to leave the noise{part}: {} {extent}.", name.layer, times(ratio)),
        positions,
        states: Vec::new(),
    }
}

fn build_up(results: &[LayerResult]) -> String {
    let mut blocks = results.iter().filter(|result| result.name == format!("layers.{}", result.layer));
    match blocks.next().zip(blocks.next_back()) {
        Some((first, last)) => format!(
            "No layer leaves the noise. The relative error builds up from {} in layer {} to {} in layer {}.",
            crate::wording::number(first.error),
            first.layer,
            crate::wording::number(last.error),
            last.layer
        ),
        None => "No layer leaves the noise.".to_owned(),
    }
}
