//! Finds out, with a few small requests, which dialect the server speaks and what it does with it.

use fastrand::Rng;
use logitdiff_core::internal::gap_between;
use logitdiff_sources::live::{Ask, Generation, Refusal};

use super::bench::Bench;
use super::facts::{Facts, Speed};
use super::guest::Guest;
use super::plain::fresh_salt;
use super::trial::Trial;
use super::words::{Texts, Words};
use crate::limits::{DECIDING_LEAD, MOST_VOTES};
use crate::scenario::{Call, PAGE};

/// Enough for a batch just over 16, which engines pad and capture graphs for.
const USUAL_CONCURRENCY: usize = 17;
const UNSTATED_CONTEXT: usize = 2048;
/// Each is a little over a size that blocks of the cache have. The first two are always tried.
const CACHED_LENGTHS: [usize; 5] = [72, 136, 264, 600, 1200];
/// A multiple of the usual sizes, for a server that does not count its hits.
const UNSTATED_BLOCK_EDGE: usize = 128;
/// Of the time that is left, what one look for a larger block may take.
const SHARE_FOR_A_LOOK: f64 = 0.03;

pub enum Unusable {
    /// What the server answers in its best dialect, or else that some dialect gives no logprobs.
    Refuses(Refusal),
    /// The guest holds the reason.
    Stopped,
}

/// The bench comes back in any case, since its guest knows what was sent.
pub fn survey(guest: Guest, random: Rng, may_change_state: bool) -> (Bench, Option<Unusable>) {
    let (dialect, alternatives) = guest.server.dialects()[0];
    let facts = Facts {
        features: guest.server.features(),
        dialect,
        alternatives,
        context: UNSTATED_CONTEXT,
        concurrency: guest.server.concurrency().unwrap_or(USUAL_CONCURRENCY),
        may_change_state,
        scores_prompts: false,
        takes_salts: false,
        counts_are_sound: false,
        block_edge: None,
        scores_after_sampling: false,
        speed: Speed::UNKNOWN,
    };
    let mut bench = Bench {
        guest,
        facts,
        random,
        words: Words::as_text(),
    };
    let unusable = match bench.choose_dialect() {
        Some(Err(refusal)) => Some(Unusable::Refuses(refusal)),
        Some(Ok(())) => bench.learn_facts().is_none().then_some(Unusable::Stopped),
        None => Some(Unusable::Stopped),
    };
    (bench, unusable)
}

impl Bench<'_> {
    fn choose_dialect(&mut self) -> Option<Result<(), Refusal>> {
        let mut first_refusal = None;
        for (dialect, alternatives) in self.guest.server.dialects() {
            (self.facts.dialect, self.facts.alternatives) = (dialect, alternatives);
            self.words = match dialect.takes_ids() {
                true => Words::as_ids(&self.guest.server),
                false => Words::as_text(),
            };
            let mut ask = self.fresh_ask(PAGE, 3);
            ask.must_go_on = true;
            match self.send_alone(&ask, &mut Trial::default())?.0 {
                Ok(generation) if generation.rows.iter().any(|row| !row.top.is_empty()) => return Some(Ok(())),
                // That is a fault, which the first trial will show.
                Err(Refusal::NotFinite(_)) => return Some(Ok(())),
                Ok(_) => first_refusal = Some(Refusal::WithoutLogprobs),
                Err(refusal) => first_refusal = first_refusal.or(Some(refusal)),
            }
        }
        first_refusal.map(Err)
    }

    fn learn_facts(&mut self) -> Option<()> {
        if self.facts.features.context.is_none() {
            self.facts.features = self.guest.server.features();
        }
        let context = self.facts.features.context.unwrap_or(UNSTATED_CONTEXT);
        // A text's length in tokens is only a guess, and a chat's template adds more.
        self.facts.context = match self.facts.dialect.takes_ids() {
            true => context - 1,
            false => context * 3 / 4,
        };
        self.learn_scoring()?;
        self.learn_cache()
    }

    fn learn_scoring(&mut self) -> Option<()> {
        let mut ask = self.fresh_ask(PAGE, PAGE / 2);
        let (greedy, seconds) = self.generate(&ask)?;
        self.facts.speed.observe(PAGE, greedy.tokens.len(), seconds);
        self.facts.features.speculates |= greedy.accepted_drafts.is_some();

        self.facts.scores_after_sampling = self.are_rows_after_the_temperature()?;

        if self.facts.dialect.scores_prompts() {
            (ask.generate, ask.scores_prompt) = (1, true);
            self.facts.scores_prompts = self.generate(&ask)?.0.prompt_rows.len() + 1 >= PAGE;
        }
        Some(())
    }

    /// Noise can make one row look either way, and a wrong answer would blame the sampler. So fresh prompts vote.
    fn are_rows_after_the_temperature(&mut self) -> Option<bool> {
        let mut lead: i32 = 0;
        for _ in 0..MOST_VOTES {
            let mut ask = self.fresh_ask(PAGE, 1);
            let (greedy, _) = self.generate(&ask)?;
            ask.sampling.temperature = 0.5;
            let (cold, _) = self.generate(&ask)?;
            let rows = greedy.rows.first().zip(cold.rows.first());
            // Half the temperature would double the logits, which is a slope of 1.
            match rows.and_then(|(one, other)| gap_between(one, other)) {
                Some(gap) if gap.slope > 0.5 => lead += 1,
                Some(_) => lead -= 1,
                None => {}
            }
            if lead.abs() >= DECIDING_LEAD {
                break;
            }
        }
        Some(lead > 0)
    }

    fn learn_cache(&mut self) -> Option<()> {
        let chance = self.words.shared_by_chance();
        let mut has_counts = false;
        for (index, length) in CACHED_LENGTHS.into_iter().enumerate() {
            let seconds = 2.0 * length as f64 * self.facts.speed.prefill;
            let is_cheap = has_counts && seconds < SHARE_FOR_A_LOOK * self.guest.time_left().as_secs_f64();
            if length + 1 >= self.facts.context || (index > 1 && !is_cheap) {
                break;
            }
            let mut ask = self.fresh_ask(length, 1);
            let (fresh, seconds) = self.generate(&ask)?;
            self.facts.speed.observe(length, 1, seconds);
            let fresh_is_cold = fresh.cached.is_none_or(|cached| cached <= chance);
            let hit = self.generate(&ask)?.0.cached;
            has_counts |= hit.is_some();
            if let Some(cached) = hit.filter(|&cached| cached >= PAGE) {
                self.facts.block_edge = Some(cached.min(length) / PAGE * PAGE);
                self.facts.counts_are_sound = fresh_is_cold && self.facts.dialect.takes_ids();
                return self.learn_salts(&mut ask);
            }
        }
        self.facts.block_edge = (!has_counts).then_some(UNSTATED_BLOCK_EDGE.min(self.facts.context / 32 * PAGE));
        let mut ask = self.fresh_ask(PAGE, 1);
        self.learn_salts(&mut ask)
    }

    /// `ask` is one that may be in the cache.
    fn learn_salts(&mut self, ask: &mut Ask) -> Option<()> {
        if self.facts.dialect.takes_ids() {
            ask.salt = Some(fresh_salt());
            let (result, _) = self.send_alone(ask, &mut Trial::default())?;
            // Where even fresh prompts count as cached, the count says nothing about the salt.
            let is_cold = |cached| cached < PAGE || !self.facts.counts_are_sound;
            self.facts.takes_salts = result.is_ok_and(|own| own.cached.is_none_or(is_cold));
        }
        Some(())
    }

    fn fresh_ask(&mut self, length: usize, generate: usize) -> Ask {
        let prompt = Call::recall(0, length, length / 3, generate).prompt;
        let tokens = Texts::new(self.random.fork()).prompt(&self.words, prompt, &[]);
        self.words.ask(&tokens, generate)
    }

    /// With its seconds. It is empty where the server refuses.
    fn generate(&mut self, ask: &Ask) -> Option<(Generation, f64)> {
        let (result, seconds) = self.send_alone(ask, &mut Trial::default())?;
        Some((result.unwrap_or_default(), seconds))
    }
}
