//! Generated rows against a prefill of the same tokens. The generations cross the edges of pages, where the cache grows.

use fastrand::Rng;

use super::relation::{Coverage, Relation};
use super::seen::Seen;
use crate::scenario::{Call, Kind, Plain, Scenario};
use crate::trials::Facts;

pub const RELATION: Relation = Relation {
    kind: Kind::Decode,
    weight: 2.0,
    scenarios,
    coverage,
};

fn scenarios(round: usize, _: &Facts, random: &mut Rng) -> Vec<Scenario> {
    let lengths = match round {
        0 => vec![(44, 24), (13, 22)],
        1 => vec![(100, 170)],
        _ => vec![
            (random.usize(20..200), random.usize(20..60)),
            (random.usize(200..400), 400),
        ],
    };
    let mut scenarios = Vec::new();
    for (length, generate) in lengths {
        scenarios.push(Scenario::new(
            Plain::Prefill,
            [Call::recall(0, length, 9.min(length / 3), generate)],
        ));
    }
    scenarios.push(Scenario::quiet(random.usize(48..96)));
    scenarios
}

fn coverage(seen: &Seen, facts: &Facts) -> Coverage {
    if !facts.dialect.can_continue() {
        return Coverage::needs("a chat route cannot read its own answer as a prompt", "");
    }
    Coverage::Exercised(seen.rows_in_words())
}
