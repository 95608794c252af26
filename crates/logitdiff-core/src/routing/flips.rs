//! Classifies each token's first flip, once for the candidate and once for the baseline.
//!
//! A flip's **margin** is by how much the reference preferred the expert that was dropped. It is a near tie if
//!
//! ```text
//! margin ≤ 8 × √2 × max(the router's noise, the echo of earlier flips)
//! ```
//!
//! For example, a router's logits have a noise of 0.002. A flip by a margin of 0.01 is a near tie, since the limit is
//! 0.023. One by 0.3 is wide, unless an earlier flip has moved that router's logits by 0.027 or more at this token.
//!
//! After that, all of a run's flips are classified by their number, as `counts` describes.

use std::collections::HashMap;
use std::f32::consts::SQRT_2;

use super::counts::{assumed_flips, class_by_count};
use super::echo::Echo;
use super::routers::{Router, Routers};
use super::target::Target;
use super::token::{Change, Class, TokenFlip, routing_at, state_error};
use crate::floor::{Floor, blank_points};
use crate::judge::{Point, Sample};
use crate::limits::Thresholds;
use crate::measure::{ByRole, Flip, Role};
use crate::precision::Precision;
use crate::selection::Selection;
use crate::{limits, stats};

/// The flips of both runs. There are none where the runs hold no routers.
pub struct Flips {
    pub(super) routers: Routers,
    pub(super) precision: Precision,
    largest_flip: f32,
    /// The floor's median, and the points whose noise stands out from that, as it does at a baseline's flips.
    pub(super) median_noise: f32,
    outstanding_noise: Vec<Point>,
    /// Whether the runs hold routers, or say how many experts a token uses.
    pub(super) is_mixture: bool,
    runs: ByRole<RunFlips>,
}

#[derive(Default)]
struct RunFlips {
    routed_tokens: usize,
    /// By a point's sequence and row.
    by_token: HashMap<(u32, u32), TokenFlip>,
}

impl Flips {
    pub fn classify(selection: &Selection, floor: &Floor) -> Self {
        let routers = Routers::of(selection, floor);
        let baseline = classify_by_margin(selection, &routers, Role::Baseline);
        let mut candidate = classify_by_margin(selection, &routers, Role::Candidate);
        for change in [Change::Experts, Change::Gates] {
            classify_by_count(&mut candidate, &baseline, change, &routers, floor.precision);
        }
        let median_noise = stats::median(floor.sample.points.iter().map(|point| point.rms.noise)).unwrap_or(0.0);
        let mut outstanding_noise = Vec::new();
        for point in floor.sample.later_points() {
            if point.rms.noise > limits::FLIP_STANDOUT * median_noise {
                outstanding_noise.push(*point);
            }
        }
        Self {
            is_mixture: !routers.by_state.is_empty() || states_its_experts(selection),
            routers,
            precision: floor.precision,
            largest_flip: largest_flip_by_baseline(&floor.sample),
            median_noise,
            outstanding_noise,
            runs: ByRole { candidate, baseline },
        }
    }

    pub(super) fn at(&self, role: Role, point: &Point) -> Option<&TokenFlip> {
        self.runs.get(role).by_token.get(&(point.sequence, point.row))
    }

    /// Whether the token has a harmless flip at a router that comes before `target`.
    pub(super) fn is_near_tie_before(&self, role: Role, point: &Point, target: Target) -> bool {
        matches!(self.at(role, point), Some(flip) if flip.class == Class::NearTie && target.follows(flip.router))
    }

    /// How many of the baseline's positions stand out: of those where it flipped, or of the others.
    pub(super) fn outstanding_in_baseline(&self, at_flips: bool) -> usize {
        let points = self.outstanding_noise.iter();
        points
            .filter(|point| self.at(Role::Baseline, point).is_some() == at_flips)
            .count()
    }

    /// The largest error that a flip usually has in this model, as a share of the logits' deviation. The baseline can
    /// raise it for the candidate. No run raises it for itself.
    pub(super) fn largest_flip(&self, role: Role) -> f32 {
        match role {
            Role::Candidate => self.largest_flip,
            Role::Baseline => limits::LARGEST_FLIP,
        }
    }

    pub(super) fn has_none(&self, role: Role) -> bool {
        self.runs.get(role).by_token.is_empty()
    }
}

fn states_its_experts(selection: &Selection) -> bool {
    let setup = selection.setup();
    selection.options.experts_per_token.is_some()
        || setup.reference.provenance.contains_key("experts_per_token")
        || setup.candidate.provenance.contains_key("experts_per_token")
}

fn largest_flip_by_baseline(sample: &Sample) -> f32 {
    let noises = sample.later_points().map(|point| point.rms.noise / point.scale);
    let largest_noise = stats::max(noises).unwrap_or(0.0);
    (limits::SPIKE_OVER_LARGEST_NOISE * largest_noise).max(limits::LARGEST_FLIP)
}

fn classify_by_margin(selection: &Selection, routers: &Routers, role: Role) -> RunFlips {
    let mut run = RunFlips::default();
    if routers.by_state.is_empty() {
        return run;
    }
    let points: Vec<Point> = blank_points(selection, role).collect();
    for points in points.chunk_by(|a, b| a.sequence == b.sequence) {
        let sequence = Sequence::new(selection, routers, role, points);
        // In shares of each value's usual size. A router's logits are about 1 in size, so that is their error too.
        let mut echo = Echo::default();
        for point in points {
            run.routed_tokens += usize::from(routing_at(selection, point, role).is_some());
            let Some(flip) = sequence.first_flip(point, &echo) else {
                continue;
            };
            if flip.class != Class::Wide {
                let size = flip.block_error.max(sequence.outstanding_logit_error(point));
                echo.add(point.position, flip.layer, size);
            }
            run.by_token.insert((point.sequence, point.row), flip);
        }
    }
    run
}

/// Goes through the routers in order. From the one at which the candidate's flips become too many, none is harmless.
fn classify_by_count(
    candidate: &mut RunFlips,
    baseline: &RunFlips,
    change: Change,
    routers: &Routers,
    precision: Precision,
) {
    let (own_counts, baseline_counts) = (candidate.counts(change), baseline.counts(change));
    // Most routers never let their gates jump, so a jump passes only where the baseline shows that this one does.
    let is_unheard_of = change == Change::Gates && baseline_counts.is_empty();
    let mut class = if is_unheard_of { Class::Unclear } else { Class::NearTie };

    let (mut own_total, mut baseline_total) = (0, 0);
    let mut class_at_router = HashMap::new();
    for &router in routers.by_state.keys() {
        own_total += own_counts.get(&router).unwrap_or(&0);
        baseline_total += baseline_counts.get(&router).unwrap_or(&0);
        let expected = if baseline.routed_tokens > 0 {
            baseline_total as f32
        } else {
            assumed_flips(candidate.routed_tokens, precision)
        };
        class = class.max(class_by_count(own_total, expected));
        class_at_router.insert(router, class);
    }
    for flip in candidate.by_token.values_mut() {
        if flip.change == change {
            flip.class = flip.class.max(class_at_router[&flip.router]);
        }
    }
}

impl RunFlips {
    /// The number of first flips at each router. One flip can set off any number of others, so those are left out.
    fn counts(&self, change: Change) -> HashMap<usize, usize> {
        let mut counts = HashMap::new();
        for flip in self.by_token.values() {
            if flip.change == change && !flip.is_set_off {
                *counts.entry(flip.router).or_default() += 1;
            }
        }
        counts
    }
}

/// One sequence of one run, with the median errors that a flip has to stand out from.
struct Sequence<'a> {
    selection: &'a Selection<'a>,
    routers: &'a Routers,
    role: Role,
    /// For each router, its gates and its block, by the state's index. A short sequence has none.
    median_state_errors: HashMap<usize, f32>,
    median_logit_error: f32,
}

impl<'a> Sequence<'a> {
    fn new(selection: &'a Selection<'a>, routers: &'a Routers, role: Role, points: &[Point]) -> Self {
        let mut sequence = Self {
            selection,
            routers,
            role,
            median_state_errors: HashMap::new(),
            median_logit_error: 0.0,
        };
        if points.len() < limits::FEW_POSITIONS {
            return sequence;
        }
        for (&state, router) in &routers.by_state {
            for state in [Some(state), router.gates, router.block].into_iter().flatten() {
                let errors = points.iter().filter_map(|point| sequence.state_error(point, state));
                if let Some(median) = stats::median(errors) {
                    sequence.median_state_errors.insert(state, median);
                }
            }
        }
        let logit_errors = points.iter().filter_map(|point| sequence.logit_error(point));
        sequence.median_logit_error = stats::median(logit_errors).unwrap_or(0.0);
        sequence
    }

    fn first_flip(&self, point: &Point, echo: &Echo) -> Option<TokenFlip> {
        let other_experts = routing_at(self.selection, point, self.role)?.first;
        for (&state, router) in &self.routers.by_state {
            let other_experts = other_experts.filter(|flip| usize::from(flip.state) == state);
            if other_experts.is_none() && !self.gates_jump(point, state, router) {
                continue;
            }
            // An echo tips a router only as far as it really moved that router's logits.
            let router_error = self.state_error(point, state).unwrap_or(0.0);
            let full_echo = echo.at(point.position, router.layer);
            let echo_error = Thresholds {
                doubt: router_error.min(limits::ECHO.doubt * full_echo),
                fail: router_error.min(limits::ECHO.fail * full_echo),
            };
            let (change, mut class) = match other_experts {
                Some(flip) if self.routers.choose_by_rank => {
                    (Change::Experts, class_by_margin(flip, router, echo_error))
                }
                Some(_) => (Change::Experts, Class::NearTie),
                None => (Change::Gates, Class::NearTie),
            };
            if class == Class::Wide && self.may_follow_unseen_flip(point, state) {
                class = Class::Unclear;
            }
            return Some(TokenFlip {
                change,
                class,
                router: state,
                layer: router.layer,
                block_error: self.outstanding_error(point, router.block).unwrap_or(0.0),
                is_set_off: echo_error.doubt > router.noise,
            });
        }
        None
    }

    /// Without gates, a flip between two logits that are stored as equal goes unseen. It moves the later routers at
    /// this token far more than at the others, which a wrong router does not.
    fn may_follow_unseen_flip(&self, point: &Point, state: usize) -> bool {
        let has_earlier_router = self.routers.by_state.range(..state).next().is_some();
        !self.routers.have_gates && has_earlier_router && self.outstanding_error(point, Some(state)).is_some()
    }

    /// A softmax or a sigmoid moves a gate by less than its logit moved. A fault in the gates moves them at most
    /// tokens, and so at none more than at the others.
    fn gates_jump(&self, point: &Point, state: usize, router: &Router) -> bool {
        let (Some(gates_error), Some(router_error)) = (
            self.outstanding_error(point, router.gates),
            self.state_error(point, state),
        ) else {
            return false;
        };
        gates_error > limits::FLIP_STANDOUT * router_error
            && gates_error > limits::SMALLEST_FLIP
            && gates_error > router.noise
    }

    /// The token's error in `state`, if that stands out from the sequence.
    fn outstanding_error(&self, point: &Point, state: Option<usize>) -> Option<f32> {
        let error = self.state_error(point, state?)?;
        let median = self.median_state_errors.get(&state?)?;
        (error > limits::FLIP_STANDOUT * median).then_some(error)
    }

    /// The same for the logits, as a share of their deviation, or else 0.
    fn outstanding_logit_error(&self, point: &Point) -> f32 {
        match self.logit_error(point) {
            Some(error) if error > limits::FLIP_STANDOUT * self.median_logit_error => error,
            _ => 0.0,
        }
    }

    fn state_error(&self, point: &Point, state: usize) -> Option<f32> {
        state_error(self.selection, point, self.role, state)
    }

    fn logit_error(&self, point: &Point) -> Option<f32> {
        let error = self.selection.position(point).gap_of(self.role)?.error / point.scale;
        error.is_finite().then_some(error)
    }
}

/// `echo_error` is the error that earlier flips usually leave in the router's logits, and the most that they can.
fn class_by_margin(flip: Flip, router: &Router, echo_error: Thresholds) -> Class {
    // A margin is the gap between two logits, and each of them has the error.
    let error_to_tip = flip.margin / (limits::TIE_DEVIATIONS * SQRT_2);
    if error_to_tip <= router.noise.max(echo_error.doubt) {
        Class::NearTie
    } else if error_to_tip <= echo_error.fail {
        Class::Unclear
    } else {
        Class::Wide
    }
}
