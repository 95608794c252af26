//! Faults that the values show by themselves, with no floor.

use super::finding::{Fault, Role, Spot};
use crate::batch::{Batch, Response};
use crate::limits;
use logitdiff_core::internal::judge::{Logprobs, tail_reach};

pub const ROLES: [Role; 2] = [Role::Trainer, Role::Sampler];

pub fn value_of(side: Role, logprobs: Logprobs) -> f32 {
    match side {
        Role::Trainer => logprobs.rescorer,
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
    let side = if logprobs.rescorer.is_finite() {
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

/// A logprob is exactly 0 only if its logit leads by over 16, and no noise makes such a token an unlikely one. So these
/// zeros are placeholders, as for an EOS that was appended after sampling.
pub fn placeholder_zeros(batch: &Batch) -> Option<Fault> {
    let mut unlikely_zeros = spots(batch).filter(|(_, logprobs)| {
        logprobs.sampler.max(logprobs.rescorer) == 0.0 && logprobs.difference().abs() > limits::WILD_NATS
    });
    let (first, logprobs) = unlikely_zeros.next()?;
    let side = if logprobs.sampler == 0.0 {
        Role::Sampler
    } else {
        Role::Trainer
    };
    let mut spots = vec![first];
    for (spot, logprobs) in unlikely_zeros {
        if value_of(side, logprobs) == 0.0 {
            spots.push(spot);
        }
    }
    Some(Fault::Zeros { side, spots })
}

/// How many tokens are wild, and how much of the batch's k3 the bounded k3 leaves out for them. Each counts as at most 5
/// nats apart, and in the direction in which k3 grows only in proportion, so that no single token decides.
pub fn outliers(batch: &Batch) -> (usize, f32) {
    let (mut count, mut excess) = (0, 0.0);
    for logprobs in batch.logprobs() {
        let size = logprobs.difference().abs();
        if size > limits::WILD_NATS {
            count += 1;
            excess += size.min(limits::UNRELATED_NATS) - limits::WILD_NATS;
        }
    }
    (count, excess / batch.token_count() as f32)
}

/// Tokens that lie far beyond the tail of the others. Healthy mixtures of experts have some that are nats apart.
pub fn wrong_tokens(batch: &Batch) -> Option<Fault> {
    let size = |logprobs: Logprobs| Some(logprobs.difference().abs()).filter(|size| size.is_finite() && *size > 0.0);
    let sizes = || spots(batch).filter_map(|(spot, logprobs)| Some((spot, size(logprobs)?)));
    let mut suspects: Vec<(Spot, f32)> = sizes().filter(|&(_, size)| size > limits::UNRELATED_NATS).collect();
    if suspects.is_empty() {
        return None;
    }
    // The suspects have no part in the fit, not even by their number. Otherwise enough of them would excuse each other.
    let mut log_sizes = Vec::new();
    for (_, size) in sizes() {
        if size <= limits::UNRELATED_NATS {
            log_sizes.push(size.ln());
        }
    }
    let reach = tail_reach(log_sizes, 0, limits::SPIKE_CHANCES.fail).map_or(0.0, f32::exp);
    let limit = reach.clamp(limits::UNRELATED_NATS, limits::IMPOSSIBLE_NATS);
    suspects.retain(|&(_, size)| size > limit);
    suspects.sort_by(|(_, a), (_, b)| b.total_cmp(a));
    let spots: Vec<Spot> = suspects.into_iter().map(|(spot, _)| spot).collect();
    (!spots.is_empty()).then_some(Fault::Tokens { spots, limit })
}
