//! Asks for a trial's rows in the plain way, and measures how each differs.

use std::cmp::Reverse;

use logitdiff_core::internal::PartialRow;
use logitdiff_sources::live::{Ask, Generation};

use super::bench::{Bench, note_refusal};
use super::trial::{RowError, Trial, error_of};
use super::words::{Texts, common_start};
use crate::scenario::{Call, PAGE, Plain, Prompt, Scenario};

/// Each row, with its position.
type Rows = Vec<(usize, PartialRow)>;

/// One request of a trial, whose rows are wanted again.
#[derive(Clone, Copy)]
struct Subject<'a> {
    index: usize,
    call: &'a Call,
}

impl Bench<'_> {
    pub(super) fn compare_with_plain(&mut self, scenario: &Scenario, trial: &mut Trial) -> Option<()> {
        for (index, call) in scenario.subjects() {
            let (subject, generation) = (Subject { index, call }, &trial.exchanges[index].generation);
            // A request for the prompt's scores keeps away from the cache, where no salt does.
            let cannot_be_cold = !self.facts.takes_salts && self.facts.scores_prompts && scenario.shares_a_prefix();
            let rows = match scenario.plain {
                _ if generation.tokens.is_empty() => continue,
                Plain::Nothing => continue,
                Plain::Again if !cannot_be_cold => self.again(subject, trial)?,
                _ if self.facts.scores_prompts => self.scored(subject, trial)?,
                _ if self.words.learn(generation) => self.prefilled(subject, trial)?,
                _ => continue,
            };
            measure(subject, &rows, trial);
        }
        Some(())
    }

    /// The generations may part at a near tie. The row at which they do is the last that both have.
    fn again(&mut self, subject: Subject, trial: &mut Trial) -> Option<Rows> {
        let ask = self.ask_for(subject.call, &trial.exchanges[subject.index].prompt);
        let plain = self.send_cold(ask, subject, trial)?;
        let own = &trial.exchanges[subject.index];
        let comparable = common_start(&own.generation.tokens, &plain.tokens) + 1;
        let generated = (own.first_position()..).zip(plain.rows).take(comparable);
        Some((0..).zip(plain.prompt_rows).chain(generated).collect())
    }

    fn scored(&mut self, subject: Subject, trial: &mut Trial) -> Option<Rows> {
        let mut ask = self.words.ask(&trial.exchanges[subject.index].tokens(), 1);
        ask.scores_prompt = true;
        Some((0..).zip(self.send_cold(ask, subject, trial)?.prompt_rows).collect())
    }

    /// Each row takes a request, so only some are asked for: those at the edge of a page first, and then the last ones.
    fn prefilled(&mut self, subject: Subject, trial: &mut Trial) -> Option<Rows> {
        let own = &trial.exchanges[subject.index];
        let (tokens, first, counted) = (own.tokens(), own.first_position(), own.generation.prompt_tokens);
        let mut positions: Vec<usize> = (first + 1..tokens.len() - 1).collect();
        positions.sort_by_key(|&position| {
            (
                position % PAGE != 1,
                position % PAGE != 0,
                position % 2,
                Reverse(position),
            )
        });
        positions.truncate(self.facts.prefilled_rows(subject.call));
        positions.sort_unstable();
        let mut rows = Vec::new();
        for position in positions {
            let plain = self.send_cold(self.words.ask(&tokens[..=position], 1), subject, trial)?;
            // Text that was generated may be split in another way when it is read, which the count mostly shows.
            let expected = counted.map(|count| count + position - first);
            if self.facts.dialect.takes_ids() || (expected.is_some() && plain.prompt_tokens == expected) {
                rows.extend(plain.rows.into_iter().next().map(|row| (position, row)));
            }
        }
        Some(rows)
    }

    fn send_cold(&mut self, mut ask: Ask, subject: Subject, trial: &mut Trial) -> Option<Generation> {
        ask.adapter = subject.call.adapter;
        ask.salt = self.facts.takes_salts.then(fresh_salt);
        if self.facts.dialect.caches_one_prompt() {
            let other = Texts::new(self.random.fork()).prompt(&self.words, Prompt::default(), &[]);
            self.send_alone(&self.words.ask(&other, 1), trial).map(drop)?;
        }
        let (result, seconds) = self.send_alone(&ask, trial)?;
        let own = &trial.exchanges[subject.index];
        match result {
            Ok(generation) => {
                if !generation.tokens.is_empty() && generation.cached.is_none_or(|cached| cached < PAGE) {
                    self.facts
                        .speed
                        .observe(own.prompt.len(), generation.tokens.len(), seconds);
                }
                Some(generation)
            }
            Err(refusal) => {
                note_refusal(refusal, subject.index, own.first_position(), trial);
                Some(Generation::default())
            }
        }
    }
}

/// It does not follow from the seed, since an earlier run with that seed has used those.
pub(super) fn fresh_salt() -> String {
    format!("{:016x}", fastrand::u64(..))
}

fn measure(subject: Subject, plain_rows: &Rows, trial: &mut Trial) {
    let own = &trial.exchanges[subject.index];
    let generation = &own.generation;
    // Position 0 has a large error in correct runs.
    for (position, plain) in plain_rows.iter().filter(|&&(position, _)| position > 0) {
        let (row, token) = match position.checked_sub(own.first_position()) {
            Some(step) => (generation.rows.get(step), generation.tokens.get(step).copied()),
            None => (generation.prompt_rows.get(*position), None),
        };
        let greedy_token = token.filter(|_| subject.call.sampling.temperature == 0.0);
        let Some(size) = row.and_then(|row| error_of(row, greedy_token, plain)) else {
            continue;
        };
        let is_foreign = |token: u32| {
            let mut others = trial.exchanges.iter().map(|other| &other.prompt);
            plain.top[0].0 != token && !own.prompt.contains(&token) && others.any(|other| other.contains(&token))
        };
        trial.errors.push(RowError {
            call: subject.index,
            position: *position,
            size,
            is_foreign: greedy_token.is_some_and(is_foreign),
        });
    }
}
