//! Faults that the values show by themselves, with no floor.

use super::finding::{Fault, Role, Spot};
use crate::batch::{Batch, Response};
use crate::limits;
use logitdiff_core::internal::judge::{Logprobs, tail_reach};
use logitdiff_core::internal::stats::{self, Tally};

const ROLES: [Role; 2] = [Role::Trainer, Role::Sampler];
const SHIFTS: [i64; 4] = [1, -1, 2, -2];
/// Whether the sides are shifted or unrelated shows in this many tokens of each response.
const ENOUGH_TOKENS: usize = 256;

fn value_of(side: Role, logprobs: Logprobs) -> f32 {
    match side {
        Role::Trainer => logprobs.scorer,
        Role::Sampler => logprobs.sampler,
    }
}

fn spots(batch: &Batch) -> impl Iterator<Item = (Spot, Logprobs)> {
    batch.responses.iter().enumerate().flat_map(|(response, own)| {
        own.logprobs()
            .enumerate()
            .map(move |(token, logprobs)| (Spot { response, token }, logprobs))
    })
}

/// The side that holds nothing but placeholders.
pub fn unfilled_side(batch: &Batch) -> Option<Role> {
    let is_placeholder = |value: f32| value == 0.0 || value.is_nan();
    ROLES.into_iter().find(|&side| {
        batch
            .logprobs()
            .all(|logprobs| is_placeholder(value_of(side, logprobs)))
    })
}

/// Sequences in which one side is all zeros, though the other is far from certain of them.
pub fn unfilled_sequences(batch: &Batch) -> Option<Fault> {
    ROLES.into_iter().find_map(|side| {
        let is_unfilled = |response: &&Response| {
            response.logprobs().all(|logprobs| value_of(side, logprobs) == 0.0)
                && response.logprobs().filter(|logprobs| logprobs.is_informative()).count() >= limits::SHORTEST_STRETCH
        };
        let sequences: Vec<usize> = batch
            .responses
            .iter()
            .filter(is_unfilled)
            .map(|response| response.number)
            .collect();
        (!sequences.is_empty()).then_some(Fault::Unfilled { side, sequences })
    })
}

pub fn non_finite(batch: &Batch) -> Option<Fault> {
    let mut broken = spots(batch).filter(|(_, logprobs)| !logprobs.difference().is_finite());
    let (first, logprobs) = broken.next()?;
    let side = if logprobs.scorer.is_finite() {
        Role::Sampler
    } else {
        Role::Trainer
    };
    Some(Fault::NonFinite {
        side,
        tokens: 1 + broken.count(),
        first,
    })
}

/// The mean distance of the trainer's value for a token from the sampler's for the token `shift` places on.
fn distance(batch: &Batch, responses: &[usize], shift: i64) -> Tally {
    let mut distances = Tally::default();
    for tokens in responses.iter().map(|&index| &batch.responses[index].tokens) {
        for (index, token) in tokens.iter().enumerate().take(ENOUGH_TOKENS) {
            let other = index
                .checked_add_signed(shift as isize)
                .and_then(|index| tokens.get(index));
            let other = other.filter(|other| i64::from(other.position) == i64::from(token.position) + shift);
            let gap = other.map(|other| (token.logprobs.scorer - other.logprobs.sampler).abs());
            distances.extend(
                gap.filter(|gap| gap.is_finite())
                    .map(|gap| gap.min(limits::UNRELATED_NATS)),
            );
        }
    }
    distances
}

pub fn shifted(batch: &Batch, responses: &[usize]) -> Option<Fault> {
    let before = distance(batch, responses, 0).mean();
    SHIFTS.into_iter().find_map(|shift| {
        let after = distance(batch, responses, shift);
        let matches = after.count >= limits::FEWEST_MATCHED_LOGPROBS && after.mean() < limits::ROW_MATCH * before;
        matches.then(|| Fault::Shifted {
            shift,
            before,
            after: after.mean(),
        })
    })
}

/// Whether the sides differ about as much as two different tokens do. No precision explains that.
pub fn are_unrelated(batch: &Batch, responses: &[usize]) -> bool {
    let others = stats::mean(SHIFTS.map(|shift| distance(batch, responses, shift).mean()));
    others.is_some_and(|others| distance(batch, responses, 0).mean() > limits::UNRELATED_SHARE * others)
}

/// Tokens that lie far beyond the tail of the others. Healthy mixtures of experts have some that are nats apart.
pub fn wrong_tokens(batch: &Batch) -> Option<Fault> {
    let size = |logprobs: Logprobs| Some(logprobs.difference().abs()).filter(|size| size.is_finite() && *size > 0.0);
    let sizes = || spots(batch).filter_map(|(spot, logprobs)| Some((spot, size(logprobs)?)));
    let mut suspects: Vec<(Spot, f32)> = sizes().filter(|&(_, size)| size > limits::UNRELATED_NATS).collect();
    if suspects.is_empty() {
        return None;
    }
    let log_sizes = sizes().map(|(_, size)| size.ln()).collect();
    let reach = tail_reach(log_sizes, suspects.len(), limits::SPIKE_CHANCES.fail).map_or(0.0, f32::exp);
    let limit = reach.clamp(limits::UNRELATED_NATS, limits::IMPOSSIBLE_NATS);
    suspects.retain(|&(_, size)| size > limit);
    suspects.sort_by(|(_, a), (_, b)| b.total_cmp(a));
    let spots: Vec<Spot> = suspects.into_iter().map(|(spot, _)| spot).collect();
    (!spots.is_empty()).then_some(Fault::Tokens { spots, limit })
}
