//! Tells a router's near ties, which any rounding can tip, from its faults.

use std::collections::HashMap;

use super::Judged;
use super::floor::Floor;
use super::layers::state_sample;
use super::sample::{Point, Sample};
use crate::align::StateKind;
use crate::limits::{self, typical_error};
use crate::measure::{Flip, Routing};
use crate::report::body::{FlipReport, RoutingReport};
use crate::wording::{count, number, percent};
use crate::{Precision, stats};

const LISTED_FLIPS: usize = 5;

/// The margins up to which each router's flips are near ties.
#[derive(Default)]
pub struct Flips {
    ties: HashMap<u16, f32>,
    /// Whether flips are so rare at this precision that the baseline does not show what they do to later positions.
    rare: bool,
}

fn routing(judged: &Judged, point: &Point, side: usize) -> Option<Routing> {
    judged.position(point).states.as_ref()?.routing[side]
}

impl Flips {
    pub fn new(judged: &Judged, floor: &Floor) -> Self {
        let routers =
            (0_u16..).zip(&judged.measurements.setup.states).filter(|(_, name)| name.kind == StateKind::Router);
        let tie = |(state, _)| {
            let sample = state_sample(judged, floor, usize::from(state))?;
            let noise = stats::quantile(sample.points.iter().map(|point| point.error.noise), 0.9)?;
            Some((state, limits::TIE_DEVIATIONS * 2_f32.sqrt() * noise * sample.allowance.room))
        };
        Self { ties: routers.filter_map(tie).collect(), rare: floor.precision < Precision::Bf16 }
    }

    fn is_tie(&self, flip: &Flip) -> bool {
        self.ties.get(&flip.state).is_some_and(|&tie| flip.margin <= tie)
    }

    /// Allows for the candidate's near-tie flips at routers before `state`: at their own position and, where the
    /// baseline has too few to show it, at the later ones that attend to it.
    pub fn excuse(&self, judged: &Judged, sample: &mut Sample, state: usize) {
        for points in sample.points.chunk_by_mut(|a, b| a.sequence == b.sequence) {
            let mut echo: f32 = 0.0;
            for point in points {
                let flip = routing(judged, point, 0)
                    .and_then(|routing| routing.first)
                    .filter(|flip| usize::from(flip.state) < state);
                point.excused = point.is_flip_sized() && flip.is_some_and(|flip| self.is_tie(&flip) || echo > 0.0);
                if self.rare && point.excused {
                    echo = echo.max(point.error.error).min(typical_error(Precision::Bf16) * point.scale);
                }
                let allowed = if point.excused && self.rare { point.error.error } else { echo.min(point.error.error) };
                if allowed > point.error.noise {
                    point.peak.noise = point.peak.noise.max(point.peak.error * allowed / point.error.error);
                    point.error.noise = allowed;
                }
            }
        }
    }

    pub fn report(&self, judged: &Judged, sample: &Sample) -> Option<RoutingReport> {
        let routed = |side| sample.points.iter().filter_map(move |point| Some((point, routing(judged, point, side)?)));
        let flipped = |side| routed(side).filter_map(|(point, routing)| Some((point, routing.first?)));
        routed(0).next().filter(|(_, routing)| !routing.by_order)?;
        let layer = |state: u16| judged.measurements.setup.states[usize::from(state)].layer;
        let is_wide = |point: &Point, flip: &Flip| !self.is_tie(flip) && !point.excused;
        let wide = flipped(0).filter(|(point, flip)| is_wide(point, flip)).count();
        let baseline_wide = flipped(1).filter(|(_, flip)| !self.is_tie(flip)).count();
        let miscount = routed(0).find_map(|(_, routing)| routing.miscount);

        let mut loudest: Vec<_> = flipped(0).collect();
        loudest.sort_by(|(a, _), (b, _)| b.error.error.total_cmp(&a.error.error));
        let describe = |(point, flip): &(&Point, Flip)| {
            let near_tie = !is_wide(point, flip);
            let (sequence, position, layer) = (judged.sequence(point).index, point.position, layer(flip.state));
            let description = format!(
                "Position {position} of sequence {sequence} differs because layer {layer} chose expert {} over {} by {}, which is {}.",
                flip.taken,
                flip.dropped,
                number(flip.margin),
                if near_tie { "noise" } else { "too wide for noise" }
            );
            FlipReport {
                sequence,
                position,
                layer,
                chosen: flip.taken,
                instead_of: flip.dropped,
                margin: flip.margin,
                near_tie,
                description,
            }
        };
        let squares =
            |points: &mut dyn Iterator<Item = &Point>| points.map(|point| point.error.error.powi(2)).sum::<f32>();
        let total = squares(&mut routed(0).map(|(point, _)| point));
        let error_share = if total > 0.0 { squares(&mut loudest.iter().map(|(point, _)| *point)) / total } else { 0.0 };
        let (tokens, flipped_tokens) = (routed(0).count(), loudest.len());
        let faulty = miscount.is_some() || wide > 3 * baseline_wide + tokens / 1000;
        let summary = match miscount {
            Some((state, [wanted, used])) => {
                format!(
                    "Layer {} uses {} for a token where the reference uses {wanted}.",
                    layer(state),
                    count(used.into(), "expert")
                )
            }
            None if flipped_tokens == 0 => "Every token went to the same experts.".to_owned(),
            None => format!(
                "{flipped_tokens} of {tokens} tokens went to other experts, {}, and hold {} of the squared error.",
                if wide == 0 { "all at near ties".to_owned() } else { format!("{wide} of them by a wide margin") },
                percent(error_share)
            ),
        };
        Some(RoutingReport {
            summary,
            faulty,
            tokens,
            flipped_tokens,
            flips: routed(0).map(|(_, routing)| usize::from(routing.flips)).sum(),
            wide_flips: wide,
            baseline_flipped_tokens: routed(1).next().map(|_| flipped(1).count()),
            error_share,
            loudest: loudest.iter().take(LISTED_FLIPS).map(describe).collect(),
        })
    }
}
