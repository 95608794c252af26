//! A long prompt beside a neighbour, against the same alone. The neighbour takes one token of each step's budget, which
//! moves the edges of the prompt's chunks.

use fastrand::Rng;
use logitdiff_core::internal::wording::count;

use super::relation::{Coverage, Relation};
use super::seen::Seen;
use crate::scenario::{Call, Kind, PAGE, Plain, Scenario, Start};
use crate::trials::Facts;

pub const RELATION: Relation = Relation {
    kind: Kind::Chunks,
    weight: 1.5,
    scenarios,
    coverage,
};

const COPIED: usize = 6;

fn scenarios(round: usize, facts: &Facts, _: &mut Rng) -> Vec<Scenario> {
    let powers = match round {
        0 => 6..10,
        1 => 10..12,
        2 => 12..15,
        _ => 6..12,
    };
    powers
        .map(|power| beside_a_neighbour((1 << power) + PAGE, facts))
        .collect()
}

/// The subject recalls the last power of two within its length, since that is where chunks end.
pub fn beside_a_neighbour(length: usize, facts: &Facts) -> Scenario {
    let edge = 1 << length.saturating_sub(PAGE).max(PAGE / 2).ilog2();
    let steps = facts.steps_to_overlap(4) + COPIED + (length / 64).min(64);
    let mut subject = Call::recall(1, length, edge - 2, COPIED).starting(Start::Joins);
    subject.scores_prompt = true;
    Scenario::new(Plain::Again, [Call::recall(0, 12, 4, steps).helper(), subject])
}

fn coverage(seen: &Seen, facts: &Facts) -> Coverage {
    match seen.split_prompts {
        _ if facts.concurrency < 2 => Coverage::needs("only one request may be in flight", ",concurrency= on the URL"),
        0 => {
            let reason = format!("no prompt of up to {} tokens was seen in chunks", seen.last_position());
            Coverage::needs(reason, facts.features.flags.small_chunks)
        }
        split => Coverage::Exercised(format!(
            "{} in chunks, as a neighbour's slow steps show",
            count(split, "prompt")
        )),
    }
}
