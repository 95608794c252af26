//! Requests whose drawn tokens are held against their own rows. Those of one batch have different settings, as those of
//! real clients do.

use fastrand::Rng;
use logitdiff_sources::live::Sampling;

use super::relation::{Coverage, Relation};
use super::seen::Seen;
use crate::scenario::{Call, Kind, Plain, Scenario, Start};
use crate::trials::Facts;

pub const RELATION: Relation = Relation {
    kind: Kind::Sampler,
    weight: 4.0,
    scenarios,
    coverage,
};

const PROMPT_LENGTH: usize = 5;
const DRAWS: usize = 32;

fn scenarios(round: usize, facts: &Facts, _: &mut Rng) -> Vec<Scenario> {
    // A wrong temperature moves the cuts too, so it must be found first.
    let mut scenarios = vec![batch_of(&[at(1.0); 8], facts), batch_of(&cuts(facts), facts)];
    scenarios.push(batch_of(&[0.6, 0.6, 0.8, 1.3, 0.6, 0.6, 0.8, 0.6].map(at), facts));
    // What counts as seen is sure only where tokens are sent as ids.
    if facts.dialect.takes_ids() && !facts.scores_after_sampling {
        let mut looping = Call::recall(0, 12, 4, DRAWS);
        looping.sampling.penalty = Some(1.5);
        scenarios.push(Scenario::new(Plain::Nothing, [looping]));
    }
    let seeds: &[Option<u32>] = match facts.dialect.heeds_seeds() {
        true => &[Some(0), Some(0), Some(1), None, None],
        false => &[None, None],
    };
    let seeded = seeds
        .iter()
        .map(|&seed| Call::drawing(0, PROMPT_LENGTH, 8, Sampling { seed, ..at(1.0) }));
    scenarios.push(Scenario::new(Plain::Nothing, seeded));
    // A small fault in the temperature takes thousands of draws.
    for _ in 0..=2 * round.min(2) {
        scenarios.push(batch_of(&[1.0, 0.6, 1.0, 0.6, 1.0, 0.6, 1.0, 0.6].map(at), facts));
    }
    scenarios
}

fn at(temperature: f64) -> Sampling {
    Sampling {
        temperature,
        ..Sampling::default()
    }
}

/// All are at a temperature of 1, since engines apply that before or after the cut.
fn cuts(facts: &Facts) -> Vec<Sampling> {
    let mut cuts = vec![at(0.0)];
    let cut = |top_k, top_p, min_p| Sampling {
        top_k,
        top_p,
        min_p,
        ..at(1.0)
    };
    if facts.dialect.has_top_k_and_min_p() {
        cuts.extend([2, 3, 4].map(|top_k| cut(Some(top_k), None, None)));
        cuts.extend([0.2, 0.4].map(|min_p| cut(None, None, Some(min_p))));
    }
    if !facts.scores_after_sampling {
        cuts.extend([0.3, 0.5].map(|top_p| cut(None, Some(top_p), None)));
    }
    cuts
}

fn batch_of(settings: &[Sampling], facts: &Facts) -> Scenario {
    let room = facts.context / (PROMPT_LENGTH + DRAWS + 1);
    let at_once = facts.concurrency.min(room).max(1);
    let mut calls = Vec::new();
    for (index, &sampling) in settings.iter().enumerate() {
        let start = if index % at_once == 0 {
            Start::Alone
        } else {
            Start::Together
        };
        calls.push(Call::drawing(index, PROMPT_LENGTH, DRAWS, sampling).starting(start));
    }
    Scenario::new(Plain::Nothing, calls)
}

/// The report adds the number of draws, to which every relation contributes.
fn coverage(_: &Seen, facts: &Facts) -> Coverage {
    let limit = "its rows come after the temperature, which is thus not checked";
    Coverage::Exercised(if facts.scores_after_sampling { limit } else { "" }.to_owned())
}
