//! Tells a router's near ties, which any rounding can tip, from its faults.

use std::collections::HashMap;
use std::f32::consts::SQRT_2;

use super::aftermath::{self, Flipped};
use super::doubts::Doubt;
use crate::align::StateKind;
use crate::floor::{Floor, state_sample};
use crate::judge::{Point, Sample, judge};
use crate::limits::{self, typical_error};
use crate::measure::{Flip, Miscount, Role, Routing};
use crate::precision::Precision;
use crate::selection::Selection;
use crate::stats;

pub struct JudgedRouting {
    pub faulty: bool,
    pub tokens: usize,
    /// The first flip of each token that has one, from the loudest position down.
    pub flipped: Vec<JudgedFlip>,
    /// Flips in all layers.
    pub flips: usize,
    /// Tokens whose first flip is no near tie.
    pub wide_flips: usize,
    pub baseline_flipped_tokens: Option<usize>,
    pub miscount: Option<Miscount>,
    /// The share of the logits' squared error that lies at flipped tokens.
    pub error_share: f32,
}

pub struct JudgedFlip {
    /// As in the reference.
    pub sequence: usize,
    pub position: u32,
    pub flip: Flip,
    pub is_near_tie: bool,
    error: f32,
}

/// The margins up to which each router's flips are near ties.
pub struct Ties {
    margins: HashMap<u16, f32>,
    /// Whether flips are so rare at this precision that the baseline does not show what they do to later positions.
    flips_are_rare: bool,
    choosing: Choosing,
}

/// How the model's routers choose, as far as the runs show.
#[derive(Clone, Copy, PartialEq)]
enum Choosing {
    ByRank,
    /// With a bias or by groups, so a margin of logits says nothing. Flips are judged by their number alone.
    Otherwise,
    /// The same, and a side has no gates, so nothing tells what it chose.
    Unseen,
}

impl Choosing {
    fn of(selection: &Selection) -> Self {
        let routings = || {
            selection
                .positions()
                .filter_map(|position| position.states.as_ref()?.routing.candidate)
        };
        if !routings().any(|routing| routing.chose_off_rank) {
            Self::ByRank
        } else if routings().any(|routing| routing.is_assumed) {
            Self::Unseen
        } else {
            Self::Otherwise
        }
    }
}

impl Ties {
    pub fn new(selection: &Selection, floor: &Floor) -> Self {
        let (flips_are_rare, choosing) = (floor.precision < Precision::Bf16, Choosing::of(selection));
        let mut ties = Self {
            margins: HashMap::new(),
            flips_are_rare,
            choosing,
        };
        for (state, name) in (0_u16..).zip(&selection.setup().states) {
            if name.kind == StateKind::Router
                && let Some(margin) = ties.widest_tie(selection, floor, state.into())
            {
                ties.margins.insert(state, margin);
            }
        }
        ties
    }

    fn widest_tie(&self, selection: &Selection, floor: &Floor, router: usize) -> Option<f32> {
        match self.choosing {
            Choosing::Unseen => None,
            Choosing::Otherwise if self.flips_too_often(selection, router + 1) => Some(0.0),
            Choosing::Otherwise => Some(f32::INFINITY),
            Choosing::ByRank => {
                let sample = state_sample(selection, floor, router)?;
                let noises = sample.points.iter().map(|point| point.rms.noise);
                let noise = stats::quantile(noises, limits::ROUTER_NOISE_QUANTILE)?;
                Some(limits::TIE_DEVIATIONS * SQRT_2 * noise * sample.allowance.room)
            }
        }
    }

    /// Whether, before `state`, the candidate has more flips than chance gives a run with the baseline's noise.
    fn flips_too_often(&self, selection: &Selection, state: usize) -> bool {
        let [candidate, baseline] = [Role::Candidate, Role::Baseline].map(|role| Count::of(selection, role, state));
        // The baseline's count is a small number drawn by chance, so it is taken at the most that it may stand for.
        let most = limits::WIDE_FLIP_ROOM * (baseline.flipped + limits::UNSEEN_FLIPS)
            + candidate.tokens / limits::TOKENS_TO_A_WIDE_FLIP;
        (self.flips_are_rare || baseline.tokens > 0) && candidate.flipped > most
    }

    /// Whether the flips before `state` are few enough in bf16 to be events, of which the baseline has others.
    fn flips_are_events(&self, selection: &Selection, state: usize) -> bool {
        if self.flips_are_rare || self.margins.is_empty() {
            return false;
        }
        // The baseline shows what the model is like, whatever is wrong with the candidate.
        let baseline = Count::of(selection, Role::Baseline, usize::MAX);
        let Count { tokens, flipped } = if baseline.tokens > 0 {
            baseline
        } else {
            Count::of(selection, Role::Candidate, usize::MAX)
        };
        (flipped as f32) < limits::MOST_EVENTS * tokens as f32 && !self.flips_too_often(selection, state)
    }

    fn is_tie(&self, flip: &Flip) -> bool {
        self.margins
            .get(&flip.state)
            .is_some_and(|&margin| flip.margin <= margin)
    }

    /// Allows for a run's near-tie flips at routers before `state`: at their own position and, where the
    /// baseline has too few to show it, at the later ones that attend to it.
    pub fn excuse(&self, selection: &Selection, role: Role, sample: &mut Sample, state: usize) {
        for points in sample.points.chunk_by_mut(|a, b| a.sequence == b.sequence) {
            // The error that earlier flips of this sequence may leave here. It can also tip a wider margin.
            let mut echo: f32 = 0.0;
            for point in points {
                let flip = routing(selection, point, role).and_then(|routing| routing.first);
                let is_harmless =
                    flip.is_some_and(|flip| usize::from(flip.state) < state && (self.is_tie(&flip) || echo > 0.0));
                let largest_flips = limits::LARGEST_FLIPS * point.scale;
                let is_excused = is_harmless && point.rms.error <= largest_flips;
                point.excused_up_to = is_excused.then_some(largest_flips);

                let mut allowed = echo.min(point.rms.error);
                if is_excused && self.flips_are_rare {
                    echo = echo
                        .max(point.rms.error)
                        .min(typical_error(Precision::Bf16) * point.scale);
                    allowed = point.rms.error;
                }
                point.allow(allowed);
            }
        }
        self.allow_for_events(selection, role, sample, state, limits::USUAL_ECHO);
    }

    fn allow_for_events(&self, selection: &Selection, role: Role, sample: &mut Sample, state: usize, room: f32) {
        if !self.flips_are_events(selection, state) {
            return;
        }
        for points in sample.points.chunk_by_mut(|a, b| a.sequence == b.sequence) {
            let flipped = |point: &Point| {
                let flip = routing(selection, point, role)?
                    .first
                    .filter(|flip| usize::from(flip.state) < state)?;
                Some(Flipped {
                    flip,
                    is_near_tie: self.is_tie(&flip),
                })
            };
            let flips: Vec<Option<Flipped>> = points.iter().map(flipped).collect();
            aftermath::allow_for(selection, role, points, &flips, room);
        }
    }

    /// Whether an excused sample that still fails would not, if its flips had the loudest echo that was seen of any.
    pub fn may_be_echo(&self, selection: &Selection, role: Role, sample: &Sample) -> bool {
        if !self.flips_are_events(selection, usize::MAX) {
            return false;
        }
        let mut louder = sample.with_points(sample.points.iter().copied());
        self.allow_for_events(selection, role, &mut louder, usize::MAX, limits::LOUDEST_ECHO);
        judge(sample).fails() && !judge(&louder).fails()
    }

    /// What `excuse` allows after a flip would hide a bug, so a pass also needs that error to fade as an echo does: with
    /// the distance from each flip, of which the first can set off more. `sample` is not yet excused.
    pub fn unfaded_echo(&self, selection: &Selection, sample: &Sample) -> Option<Doubt> {
        if !self.flips_are_rare || self.margins.is_empty() {
            return None;
        }
        sample.sequences().find_map(|points| {
            let mut flips: Vec<&Point> = Vec::new();
            let mut unexplained = Vec::new();
            for point in points {
                let echo: f32 = flips
                    .iter()
                    .map(|flip| flip.rms.error / (point.position - flip.position) as f32)
                    .sum();
                let flip = routing(selection, point, Role::Candidate).and_then(|routing| routing.first);
                let widest_tie = limits::TIE_DEVIATIONS * SQRT_2 * echo / point.scale;
                let is_tie = flip.is_some_and(|flip| self.is_tie(&flip) || flip.margin <= widest_tie);
                let allowed = limits::ECHO_ROOM * echo.hypot(sample.allowance.room * point.rms.noise);
                unexplained.push(if !is_tie && !flips.is_empty() && point.rms.error > allowed {
                    1.0
                } else {
                    -1.0
                });
                flips.extend(is_tie.then_some(point));
            }
            let (stretch, _) =
                stats::best_stretch(unexplained).filter(|(_, surplus)| *surplus >= limits::SHORTEST_STRETCH as f32)?;
            let start = &points[stretch.start];
            Some(Doubt::UnfadedEcho {
                sequence: selection.sequence(start).index,
                flip: flips.first()?.position,
                from: start.position,
            })
        })
    }

    /// None where the runs hold no routers, or do not say how many experts a token goes to.
    pub fn judge_routing(&self, selection: &Selection, sample: &Sample) -> Option<JudgedRouting> {
        let routed = |role| -> Vec<(&Point, Routing)> {
            sample
                .points
                .iter()
                .filter_map(|point| Some((point, routing(selection, point, role)?)))
                .collect()
        };
        let (candidate, baseline) = (routed(Role::Candidate), routed(Role::Baseline));
        if candidate.first().is_none_or(|(_, routing)| routing.by_order) || self.choosing == Choosing::Unseen {
            return None;
        }
        let mut flipped = Vec::new();
        for (point, routing) in &candidate {
            flipped.extend(routing.first.map(|flip| JudgedFlip {
                sequence: selection.sequence(point).index,
                position: point.position,
                flip,
                is_near_tie: self.is_tie(&flip) || point.excused_up_to.is_some(),
                error: point.rms.error,
            }));
        }
        flipped.sort_by(|a, b| b.error.total_cmp(&a.error));

        let baseline_flips = || baseline.iter().filter_map(|(_, routing)| routing.first);
        let baseline_wide_flips = baseline_flips().filter(|flip| !self.is_tie(flip)).count();
        let wide_flips = flipped.iter().filter(|flip| !flip.is_near_tie).count();
        let most_wide_flips =
            limits::WIDE_FLIP_ROOM * baseline_wide_flips + candidate.len() / limits::TOKENS_TO_A_WIDE_FLIP;
        let are_too_many = self.choosing == Choosing::Otherwise && self.flips_too_often(selection, usize::MAX);
        let miscount = candidate.iter().find_map(|(_, routing)| routing.miscount);
        let all_squares: f32 = candidate.iter().map(|(point, _)| point.rms.error.powi(2)).sum();
        let flipped_squares: f32 = flipped.iter().map(|flip| flip.error.powi(2)).sum();
        Some(JudgedRouting {
            faulty: miscount.is_some() || wide_flips > most_wide_flips || are_too_many,
            tokens: candidate.len(),
            flipped,
            flips: candidate.iter().map(|(_, routing)| usize::from(routing.flips)).sum(),
            wide_flips,
            baseline_flipped_tokens: (!baseline.is_empty()).then(|| baseline_flips().count()),
            miscount,
            error_share: if all_squares > 0.0 {
                flipped_squares / all_squares
            } else {
                0.0
            },
        })
    }
}

/// How many tokens of a run were routed, and how many of them flipped before some state.
struct Count {
    tokens: usize,
    flipped: usize,
}

impl Count {
    fn of(selection: &Selection, role: Role, state: usize) -> Self {
        let routings = || {
            selection
                .positions()
                .filter_map(|position| *position.states.as_ref()?.routing.get(role))
        };
        let flips = routings().filter_map(|routing| routing.first);
        Self {
            tokens: routings().count(),
            flipped: flips.filter(|flip| usize::from(flip.state) < state).count(),
        }
    }
}

fn routing(selection: &Selection, point: &Point, role: Role) -> Option<Routing> {
    *selection.position(point).states.as_ref()?.routing.get(role)
}
