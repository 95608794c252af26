//! The same request twice. It finds what one request leaves behind for the next, and memory that is never set.

use fastrand::Rng;
use logitdiff_core::internal::wording::count;

use super::relation::{Coverage, Relation};
use super::seen::Seen;
use crate::scenario::{Call, Kind, Plain, Scenario};
use crate::trials::Facts;

pub const RELATION: Relation = Relation {
    kind: Kind::Repeat,
    weight: 0.3,
    scenarios,
    coverage,
};

fn scenarios(_: usize, _: &Facts, random: &mut Rng) -> Vec<Scenario> {
    vec![Scenario::new(
        Plain::Again,
        [Call::recall(0, random.usize(24..32), 9, 8)],
    )]
}

fn coverage(seen: &Seen, _: &Facts) -> Coverage {
    Coverage::Exercised(format!("{} sent twice", count(seen.trials, "request")))
}
