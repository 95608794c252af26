//! Requests after a client has hung up, which leaves the engine to free a request's state in the middle of its work.

use fastrand::Rng;
use logitdiff_core::internal::wording::count;

use super::relation::{Coverage, Relation};
use super::seen::Seen;
use crate::scenario::{Call, Kind, PAGE, Plain, Scenario, Start};
use crate::trials::Facts;

pub const RELATION: Relation = Relation {
    kind: Kind::Abort,
    weight: 1.0,
    scenarios,
    coverage,
};

fn scenarios(_: usize, facts: &Facts, random: &mut Rng) -> Vec<Scenario> {
    let edge = facts.block_edge.unwrap_or(4 * PAGE).max(PAGE);
    let steps = facts.steps_to_overlap(8);
    let aborted = |length, after| Call {
        hangs_up_after: Some(after),
        ..Call::recall(0, length, 9, 8 * steps.min(PAGE)).helper()
    };
    let other = Call::recall(1, random.usize(24..40), 9, 8);
    let neighbour = Call::recall(1, 28, 9, steps + 8).starting(Start::Joins);
    vec![
        Scenario::new(Plain::Again, [aborted(40, 3), other]),
        Scenario::new(
            Plain::Again,
            [aborted(edge + PAGE, 0), Call::recall(0, edge + PAGE, edge - 8, 8)],
        ),
        Scenario::new(Plain::Again, [aborted(20, 6), neighbour]),
        Scenario::new(
            Plain::Again,
            [aborted(edge + PAGE, 3), Call::recall(0, edge + PAGE, edge / 2, 8)],
        ),
    ]
}

fn coverage(seen: &Seen, _: &Facts) -> Coverage {
    match seen.hang_ups {
        0 => Coverage::needs("each reply was whole before the client could hang up", ""),
        hang_ups => Coverage::Exercised(format!("after hanging up on {}", count(hang_ups, "request"))),
    }
}
