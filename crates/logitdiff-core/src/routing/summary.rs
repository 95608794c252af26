//! Counts the tokens that went to other experts, for the report, and says whether the routing itself is faulty.

use super::flips::Flips;
use super::token::{Change, Class, routing_at};
use crate::judge::{Point, Sample};
use crate::limits;
use crate::measure::{Flip, Miscount, Role};
use crate::selection::Selection;

#[derive(Default)]
pub struct JudgedRouting {
    /// Whether the routing fails the run, whatever its logits are.
    pub faulty: bool,
    pub tokens: usize,
    /// The first flip of each token that has one, from the largest error down.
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

/// `sample` is the logits'. None where the runs do not show which experts were chosen, or how many.
pub fn summarise(selection: &Selection, flips: &Flips, sample: &Sample) -> Option<JudgedRouting> {
    if flips.routers.by_state.is_empty() {
        return None;
    }
    let mut judged = JudgedRouting::default();
    let (mut all_squares, mut flipped_squares) = (0.0, 0.0);
    let mut baseline_wide_flips = 0;
    let mut are_too_frequent = false;
    for point in &sample.points {
        if let Some(routing) = routing_at(selection, point, Role::Baseline) {
            *judged.baseline_flipped_tokens.get_or_insert(0) += usize::from(routing.first.is_some());
            baseline_wide_flips += usize::from(!is_near_tie(flips, Role::Baseline, point));
        }
        let Some(routing) = routing_at(selection, point, Role::Candidate) else {
            continue;
        };
        if routing.by_order {
            return None;
        }
        judged.tokens += 1;
        judged.flips += usize::from(routing.flips);
        judged.miscount = judged.miscount.or(routing.miscount);
        all_squares += point.rms.error.powi(2);

        let Some(flip) = routing.first else { continue };
        let is_near_tie = is_near_tie(flips, Role::Candidate, point);
        judged.wide_flips += usize::from(!is_near_tie);
        are_too_frequent |= is_too_frequent(flips, point);
        flipped_squares += point.rms.error.powi(2);
        judged.flipped.push(JudgedFlip {
            sequence: selection.sequence(point).index,
            position: point.position,
            flip,
            is_near_tie,
            error: point.rms.error,
        });
    }
    if judged.tokens == 0 {
        return None;
    }
    judged.flipped.sort_by(|a, b| b.error.total_cmp(&a.error));
    if all_squares > 0.0 {
        judged.error_share = flipped_squares / all_squares;
    }
    let most_wide_flips =
        limits::FLIP_COUNT_ROOM as usize * baseline_wide_flips + judged.tokens / limits::TOKENS_TO_A_WIDE_FLIP;
    judged.faulty = judged.miscount.is_some() || judged.wide_flips > most_wide_flips || are_too_frequent;
    Some(judged)
}

/// True also where the token has no flip.
fn is_near_tie(flips: &Flips, role: Role, point: &Point) -> bool {
    flips.at(role, point).is_none_or(|flip| flip.class != Class::Wide)
        && !(role == Role::Candidate && is_too_frequent(flips, point))
}

/// Where margins say nothing, their number is all that flips are judged by.
fn is_too_frequent(flips: &Flips, point: &Point) -> bool {
    let Some(flip) = flips.at(Role::Candidate, point) else {
        return false;
    };
    !flips.routers.choose_by_rank && flip.change == Change::Experts && flip.class == Class::TooFrequent
}
