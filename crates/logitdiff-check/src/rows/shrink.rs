//! Looks for the least scenario that still shows a confirmed fault.
//!
//! The best so far always has been seen to show it, so the budget may end the search at any step. The steps that decide
//! the fault's name come first. A step needs little evidence, and the result is confirmed in full at the end.

use super::evidence::{is_suspicious, trials_not_to_miss};
use super::inquiry::{Inquiry, Outcome};
use super::noise::Noise;
use crate::limits::{CONFIRMING_EVIDENCE, MOST_REPEATS, NOISY_SHRINKING_EVIDENCE, SHRINKING_EVIDENCE};
use crate::relations::beside_a_neighbour;
use crate::scenario::{Kind, PAGE, Plain, Scenario, Start};
use crate::trials::{Bench, Trial};

/// A scenario is given so many times the trials that the fault usually takes to show.
const TRIES_OVER_THE_USUAL: f32 = 2.0;
const MOST_TRIES: usize = 12;

/// Where the fault starts, if that was bisected.
#[derive(Clone, Copy)]
pub enum Edge {
    Batch(usize),
    PromptLength(usize),
}

struct Shrinker<'a, 'b> {
    bench: &'a mut Bench<'b>,
    noise: &'a mut Noise,
    scenario: Scenario,
    /// None while no smaller scenario has shown the fault.
    best: Option<Inquiry>,
    rejected: Vec<Scenario>,
    /// The share of trials in which the fault showed.
    rate: f32,
    edge: Option<Edge>,
}

/// The inquiry is None where nothing smaller holds.
pub fn shrink(confirmed: &Inquiry, bench: &mut Bench, noise: &mut Noise) -> (Option<Inquiry>, Option<Edge>) {
    let mut shrinker = Shrinker {
        scenario: confirmed.scenario.clone(),
        best: None,
        rejected: Vec::new(),
        rate: confirmed.rate(noise),
        edge: None,
        bench,
        noise,
    };
    // A count that is too high is the cache's doing, wherever chunks end.
    if confirmed.first.overcounts.is_empty() {
        shrinker.tell_chunks_from_the_rest();
    }
    shrinker.bisect_the_batch();
    shrinker.simplify();
    shrinker.shorten_a_lone_request(confirmed);

    let Shrinker {
        best,
        bench,
        noise,
        edge,
        ..
    } = shrinker;
    let Some(mut best) = best else { return (None, edge) };
    match best.pursue(bench, noise, CONFIRMING_EVIDENCE, false) {
        Outcome::Cleared => (None, None),
        Outcome::Confirmed | Outcome::Open => (Some(best), edge),
    }
}

impl Shrinker<'_, '_> {
    /// Neighbours, a cache hit and a longer prompt all move the edges of chunks, so a fault at those shows everywhere. It
    /// is one if a neighbour brings it out in a long prompt, and not in one too short to be split.
    fn tell_chunks_from_the_rest(&mut self) {
        let long = beside_a_neighbour(self.scenario.largest_wave().max(4 * PAGE) + PAGE, &self.bench.facts);
        if self.scenario.moves_chunk_edges() || (self.is_steady_alone(&long) && self.try_out(long)) {
            self.try_out(beside_a_neighbour(PAGE, &self.bench.facts));
        }
    }

    /// A fault that differs from one request to the next, such as NaN, would show beside any neighbour.
    fn is_steady_alone(&mut self, beside_a_neighbour: &Scenario) -> bool {
        let alone = Scenario::new(
            Plain::Again,
            [beside_a_neighbour.calls[1].clone().starting(Start::Alone)],
        );
        let is_gross = |trial: &Trial| trial.largest_error() > self.noise.spike_limit(trial);
        self.bench.facts.allows(&alone) && self.bench.run(&alone).is_some_and(|trial| !is_gross(&trial))
    }

    /// Its requests leave one by one, so a batch that shows the fault still does with more.
    fn bisect_the_batch(&mut self) {
        let whole = self.scenario.clone();
        if whole.kind(false) != Kind::Batch {
            return;
        }
        let (mut sound, mut faulty) = (1, whole.calls.len());
        while faulty - sound > 1 {
            let size = sound.midpoint(faulty);
            *if self.try_out(whole.first_calls(size)) {
                &mut faulty
            } else {
                &mut sound
            } = size;
        }
        self.edge = self.is_in_time().then_some(Edge::Batch(faulty));
    }

    fn simplify(&mut self) {
        loop {
            let mut candidates = self.scenario.simplifications();
            if let Some(Edge::Batch(size)) = self.edge {
                candidates.retain(|own| own.calls.len() == size);
            }
            if !candidates.into_iter().any(|own| self.try_out(own)) {
                return;
            }
        }
    }

    /// Cuts the generation after the first loud row. If that is among its first, the prompt's length is what matters.
    fn shorten_a_lone_request(&mut self, confirmed: &Inquiry) {
        let ([call], Plain::Prefill) = (&self.scenario.calls[..], self.scenario.plain) else {
            return;
        };
        let length = call.prompt.length;
        let Some(row) = self.best.as_ref().unwrap_or(confirmed).first_loud_row(self.noise) else {
            return;
        };
        let step = (row.position + 1).saturating_sub(length);
        for generate in [step + 1, step + 3] {
            if generate < self.scenario.calls[0].generate {
                self.try_out(self.scenario.with_each(|call| call.generate = generate));
            }
        }
        if step > 1 || length < 2 * PAGE {
            return;
        }
        let (mut sound, mut faulty) = (length / 2, length);
        while faulty - sound > 1 {
            let length = sound.midpoint(faulty);
            let shows = self.try_out(self.scenario.with_each(|call| call.prompt.length = length));
            *if shows { &mut faulty } else { &mut sound } = length;
        }
        self.edge = self.is_in_time().then_some(Edge::PromptLength(faulty));
    }

    /// Whether every answer so far was the server's, and none the end of the budget.
    fn is_in_time(&self) -> bool {
        self.bench.guest.stop.is_none()
    }

    fn tries_for(&self, scenario: &Scenario) -> usize {
        let usual = ((TRIES_OVER_THE_USUAL / self.rate).round() as usize).min(MOST_TRIES);
        if scenario.kind(false) == self.scenario.kind(false) {
            return usual;
        }
        // This step would rename the fault, so a miss would blame a trigger that has no part in it.
        usual.max(trials_not_to_miss(self.rate)).min(MOST_REPEATS)
    }

    /// Keeps the scenario if it shows the fault.
    fn try_out(&mut self, scenario: Scenario) -> bool {
        if self.rejected.contains(&scenario) || !self.bench.facts.allows(&scenario) {
            return false;
        }
        let is_quiet = self.noise.loud_control_rows() == 0;
        let needed = if is_quiet {
            SHRINKING_EVIDENCE
        } else {
            NOISY_SHRINKING_EVIDENCE
        };
        for _ in 0..self.tries_for(&scenario) {
            let Some(trial) = self.bench.run(&scenario).filter(|own| is_suspicious(own, self.noise)) else {
                continue;
            };
            let mut inquiry = Inquiry::new(scenario.clone(), trial);
            if inquiry.pursue(self.bench, self.noise, needed, false) == Outcome::Confirmed {
                (self.scenario, self.best) = (scenario, Some(inquiry));
                return true;
            }
        }
        self.rejected.push(scenario);
        false
    }
}
