//! Lengths on both sides of powers of two, where kernels, pages and windows change. Each recalls the prompt's start, which
//! a window or a ring buffer is the first to lose.

use std::ops::Range;

use fastrand::Rng;

use super::relation::{Coverage, Relation};
use super::seen::Seen;
use crate::scenario::{Call, Kind, PAGE, Plain, Scenario};
use crate::trials::Facts;

pub const RELATION: Relation = Relation {
    kind: Kind::Length,
    weight: 1.5,
    scenarios,
    coverage,
};

const FAR_RECALL: usize = 12;

fn scenarios(round: usize, facts: &Facts, random: &mut Rng) -> Vec<Scenario> {
    let edges = |powers: Range<u32>| powers.map(|power| 1_usize << power);
    // A generation that crosses the edge, or prompts that end just at it and just after it.
    let crossing = |edge: usize| (edge - 3, 6);
    let ending_at = |edge: usize| [(edge, 2), (edge + 1, 2)];
    let lengths: Vec<(usize, usize)> = match round {
        0 => edges(7..10).map(crossing).chain([(1, 3), (2, 3)]).collect(),
        1 => edges(4..9)
            .flat_map(ending_at)
            .chain(edges(10..13).map(crossing))
            .collect(),
        2 => {
            let long = edges(13..24).map(crossing).chain(edges(9..24).flat_map(ending_at));
            long.chain([(facts.context.saturating_sub(8), 6)]).collect()
        }
        _ => {
            // As many short ones as long ones.
            let edge = (facts.context as f64).powf(random.f64()) as usize / PAGE * PAGE + PAGE;
            ending_at(edge).into_iter().chain([crossing(edge)]).collect()
        }
    };
    let calls = lengths
        .into_iter()
        .map(|(length, generate)| Call::recall(0, length, FAR_RECALL, generate));
    calls.map(|call| Scenario::new(Plain::Prefill, [call])).collect()
}

fn coverage(seen: &Seen, facts: &Facts) -> Coverage {
    if !facts.dialect.can_continue() {
        return Coverage::needs("a chat route cannot read its own answer as a prompt", "");
    }
    let context = facts
        .features
        .context
        .map(|length| format!(", of a context of {length}"));
    Coverage::Exercised(seen.rows_in_words() + &context.unwrap_or_default())
}
