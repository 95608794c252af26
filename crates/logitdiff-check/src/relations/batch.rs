//! Requests in a batch, against each alone. They leave one by one, so a batch passes through every smaller size too.

use fastrand::Rng;

use super::relation::{Coverage, Relation};
use super::seen::Seen;
use crate::scenario::{Call, Kind, Plain, Scenario, Start};
use crate::trials::Facts;

pub const RELATION: Relation = Relation {
    kind: Kind::Batch,
    weight: 2.0,
    scenarios,
    coverage,
};

fn scenarios(round: usize, facts: &Facts, random: &mut Rng) -> Vec<Scenario> {
    let largest = facts
        .concurrency
        .min(facts.features.slots.map_or(usize::MAX, |slots| slots + 1));
    if largest < 2 {
        return Vec::new();
    }
    let mut sizes = match round {
        0 => vec![3, 6, 9, 17],
        1 => vec![2, 5, 8, 12, 16, largest],
        _ => vec![random.usize(2..=largest), random.usize(2..=largest)],
    };
    for size in &mut sizes {
        *size = largest.min(*size);
    }
    sizes.dedup();
    let mut scenarios: Vec<Scenario> = sizes.iter().map(|&size| together(size, facts, random)).collect();
    scenarios.insert(scenarios.len().min(2), joining(largest.min(4), facts));
    if round > 0 {
        let mut with_a_long_one = together(largest.min(4), facts, random);
        with_a_long_one.calls[1].prompt.length = random.usize(100..300);
        scenarios.push(with_a_long_one);
    }
    scenarios
}

fn together(size: usize, facts: &Facts, random: &mut Rng) -> Scenario {
    // The first must still be running when the last has been prefilled.
    let steps = facts.steps_to_overlap(6 + size / 3);
    let mut calls = Vec::new();
    for index in 0..size {
        let start = if index == 0 { Start::Alone } else { Start::Together };
        calls.push(Call::recall(index, random.usize(14..26), 6, steps + index).starting(start));
    }
    Scenario::new(Plain::Again, calls)
}

/// Each is prefilled in a step in which the earlier ones decode.
fn joining(size: usize, facts: &Facts) -> Scenario {
    let mut calls = Vec::new();
    for index in 0..size {
        let start = if index == 0 { Start::Alone } else { Start::Joins };
        let steps = facts.steps_to_overlap(4) + 3 * (size - index);
        calls.push(Call::recall(index, 20 + 5 * index, 8, steps).starting(start));
    }
    Scenario::new(Plain::Again, calls)
}

fn coverage(seen: &Seen, facts: &Facts) -> Coverage {
    match seen.batch_sizes.last() {
        _ if facts.concurrency < 2 => Coverage::needs("only one request may be in flight", ",concurrency= on the URL"),
        Some(largest) => Coverage::Exercised(format!("up to {largest} at once, by how the streams overlap")),
        None => Coverage::needs("no two streams overlapped", facts.features.flags.batches),
    }
}
