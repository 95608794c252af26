//! Adapters mixed in a batch, and a prompt that the cache holds for another adapter or another scale.

use fastrand::Rng;
use logitdiff_core::internal::wording::count;

use super::relation::{Coverage, Relation};
use super::seen::Seen;
use crate::scenario::{Call, Kind, PAGE, Plain, Scenario, Start};
use crate::trials::Facts;

pub const RELATION: Relation = Relation {
    kind: Kind::Adapter,
    weight: 2.0,
    scenarios,
    coverage,
};

fn scenarios(_: usize, facts: &Facts, random: &mut Rng) -> Vec<Scenario> {
    let adapters = facts.features.adapters;
    if adapters == 0 {
        return Vec::new();
    }
    let first = random.usize(..adapters);
    let (one, other) = (Some(first), Some((first + 1) % adapters));
    let mut mixed = Vec::new();
    for (index, adapter) in [one, None, other, one].into_iter().enumerate().take(facts.concurrency) {
        let start = if index == 0 { Start::Alone } else { Start::Together };
        let call = Call::recall(index, random.usize(14..26), 6, facts.steps_to_overlap(6) + index);
        mixed.push(Call { adapter, start, ..call });
    }
    let edge = facts.block_edge.unwrap_or(0).max(2 * PAGE);
    let call = |adapter| Call {
        adapter,
        ..Call::recall(0, edge + PAGE, edge / 2, 6)
    };
    let rescaled = Call {
        rescales_adapters: true,
        ..call(None)
    };
    vec![
        Scenario::new(Plain::Again, [call(None).helper(), rescaled]),
        Scenario::new(Plain::Again, mixed),
        Scenario::new(Plain::Again, [call(one).helper(), call(None)]),
        Scenario::new(Plain::Again, [call(other.filter(|_| adapters > 1)).helper(), call(one)]),
    ]
}

fn coverage(seen: &Seen, facts: &Facts) -> Coverage {
    let rescaling = match seen.rescalings {
        0 if facts.features.can_rescale_adapters => "; --allow-changes also tries a change of scale",
        0 => "",
        _ => ", and a change of scale",
    };
    match facts.features.adapters {
        0 => Coverage::needs("the server lists none", facts.features.flags.adapters),
        adapters => Coverage::Exercised(format!("{} beside the default{rescaling}", count(adapters, "adapter"))),
    }
}
