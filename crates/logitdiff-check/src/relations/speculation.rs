//! Accepted drafts against a prefill. Copying has many drafts accepted, and a repeated span has some rejected.

use fastrand::Rng;
use logitdiff_core::internal::wording::count;
use logitdiff_sources::live::Dialect;

use super::relation::{Coverage, Relation};
use super::seen::Seen;
use crate::scenario::{Call, Edit, Kind, Plain, Scenario};
use crate::trials::Facts;

pub const RELATION: Relation = Relation {
    kind: Kind::Speculation,
    weight: 2.0,
    scenarios,
    coverage,
};

fn scenarios(_: usize, facts: &Facts, random: &mut Rng) -> Vec<Scenario> {
    // llama.cpp shows that it speculates only in a reply for which it has had something to draft.
    let wanted = match facts.features.speculates {
        true => 3,
        false => usize::from(facts.dialect == Dialect::LlamaCpp),
    };
    let misleading = Edit::Repeat { at: 14, count: 14 };
    // The lengths differ, so that drafts lie across the edges of pages in different ways.
    let calls = (0..wanted).map(|_| Call::recall(0, random.usize(56..72), 10, 40).edited(misleading));
    calls.map(|call| Scenario::new(Plain::Prefill, [call])).collect()
}

fn coverage(seen: &Seen, facts: &Facts) -> Coverage {
    match seen.accepted_drafts {
        _ if !facts.features.speculates => {
            Coverage::needs("the server shows no drafts", facts.features.flags.speculation)
        }
        0 => Coverage::needs("the server accepted no draft", ""),
        accepted => Coverage::Exercised(format!("{}, by the server's counts", count(accepted, "accepted token"))),
    }
}
