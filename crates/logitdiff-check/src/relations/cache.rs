//! A prompt that the cache has seen, or has nearly seen, against the same one cold.

use fastrand::Rng;
use logitdiff_core::internal::wording::count;
use logitdiff_sources::live::Sampling;

use super::relation::{Coverage, Relation};
use super::seen::Seen;
use crate::scenario::{Call, Edit, Kind, PAGE, Plain, Scenario, Start};
use crate::trials::Facts;

pub const RELATION: Relation = Relation {
    kind: Kind::Cache,
    weight: 3.5,
    scenarios,
    coverage,
};

/// llama.cpp's `--cache-reuse` is often set to 256, and then needs so many tokens after a gap.
const LONG_SPAN: usize = 400;

fn scenarios(round: usize, facts: &Facts, random: &mut Rng) -> Vec<Scenario> {
    let Some(edge) = facts.block_edge.filter(|&edge| edge >= PAGE) else {
        return vec![whole(3 * PAGE, PAGE)];
    };
    let edge = match round {
        0 => edge,
        1 => 2 * edge,
        _ => edge * random.usize(1..=8),
    };
    vec![
        near_miss(edge, edge - 1),
        whole(edge, edge / 2 - 4),
        after_a_gap(edge + 2 * PAGE),
        second_turn(edge),
        parting(edge),
        near_miss(edge, edge / 2),
        whole(edge, edge - 8),
        spliced(edge),
        near_miss(edge, random.usize(8..edge)),
        at_once(edge),
        after_others(edge, facts.features.slots.unwrap_or(4) + 1 + round),
        after_a_gap(LONG_SPAN),
    ]
}

/// It leaves a prompt with whole blocks up to `edge` in the cache.
fn filler(text: usize, edge: usize) -> Call {
    Call::drawing(text, edge + PAGE, 1, Sampling::default()).helper()
}

fn whole(edge: usize, recall_at: usize) -> Scenario {
    let subject = Call::recall(0, edge + PAGE, recall_at, 10);
    let first = Call {
        generate: 1,
        ..subject.clone()
    };
    Scenario::new(Plain::Again, [first.helper(), subject])
}

/// If the cache takes the two for the same, the model copies the first one's word.
fn near_miss(edge: usize, at: usize) -> Scenario {
    let subject = Call::recall(0, edge + PAGE, at, 3).edited(Edit::Replace { at });
    Scenario::new(Plain::Again, [filler(0, edge), subject])
}

fn after_a_gap(length: usize) -> Scenario {
    let at = length / 4;
    let subject = Call::recall(0, length, at, 4).edited(Edit::Delete { at, count: 10 });
    Scenario::new(Plain::Again, [filler(0, length), subject])
}

/// The first answer is drawn at random, so that only its own places in the cache hold it.
fn second_turn(edge: usize) -> Scenario {
    let sampling = Sampling {
        temperature: 1.0,
        ..Sampling::default()
    };
    let first = Call::drawing(0, edge - 12, PAGE, sampling).helper();
    Scenario::new(
        Plain::Again,
        [first, Call::recall(1, edge + 20, edge - 6, 8).edited(Edit::Continue)],
    )
}

fn parting(edge: usize) -> Scenario {
    let subject = Call::recall(0, edge + 24, edge - 3, 10).edited(Edit::Splice { at: edge + 3, text: 1 });
    Scenario::new(Plain::Again, [filler(0, edge), subject])
}

/// Each half is in the cache, but the second after another start.
fn spliced(edge: usize) -> Scenario {
    let subject = Call::recall(0, edge + PAGE, edge / 2 - 2, 6).edited(Edit::Splice { at: edge / 2, text: 1 });
    Scenario::new(Plain::Again, [filler(0, edge), filler(1, edge), subject])
}

/// The second may be given blocks that the first has yet to fill.
fn at_once(edge: usize) -> Scenario {
    let second = Call::recall(0, edge + 20, edge - 8, 6).starting(Start::Together);
    Scenario::new(Plain::Again, [Call::recall(0, edge + PAGE, edge / 2, 6), second])
}

/// The others take every slot, so that the prompt is evicted, or moved to another tier and back.
fn after_others(edge: usize, others: usize) -> Scenario {
    let mut scenario = whole(edge, edge / 2 - 4);
    scenario.calls.splice(1..1, (1..=others).map(|text| filler(text, PAGE)));
    scenario
}

fn coverage(seen: &Seen, facts: &Facts) -> Coverage {
    let flags = facts.features.flags;
    let trials = count(seen.trials, "trial");
    match seen.cache_hits {
        0 if facts.block_edge.is_none() => Coverage::needs("the server counts no cached tokens", flags.cache),
        _ if !facts.takes_salts && !facts.scores_prompts && !facts.dialect.caches_one_prompt() => {
            Coverage::needs("no request can keep away from the cache", "")
        }
        0 => Coverage::needs(format!("{trials} agree, but no count shows a hit"), flags.cache_counts),
        hits => Coverage::Exercised(format!("{} in {trials}, by the server's counts", count(hits, "hit"))),
    }
}
