//! What a relation's trials have shown of the paths that they took.

use std::collections::{BTreeMap, BTreeSet};

use logitdiff_core::internal::stats;
use logitdiff_core::internal::wording::count;
use logitdiff_sources::live::Refusal;

use crate::scenario::{PAGE, Scenario};
use crate::trials::{Exchange, Trial};

/// A step that also holds a chunk of another's prompt takes this many times as long as the neighbour's usual one, and at
/// least this share of the slowest. Less is the jitter of the network.
const SLOW_STEP: f32 = 3.0;
const SHARE_OF_THE_SLOWEST: f32 = 0.15;

#[derive(Default)]
pub struct Seen {
    pub trials: usize,
    /// Scenarios that the budget did not allow.
    pub skipped: usize,
    pub refusal: Option<Refusal>,
    pub rows: usize,
    /// The largest error at each position.
    pub errors: BTreeMap<usize, f32>,
    pub batch_sizes: BTreeSet<usize>,
    /// Prompts whose prefill was seen to take several steps.
    pub split_prompts: usize,
    pub cache_hits: usize,
    pub hang_ups: usize,
    pub accepted_drafts: usize,
    pub rescalings: usize,
}

impl Seen {
    pub fn add(&mut self, scenario: &Scenario, trial: &Trial) {
        self.trials += 1;
        self.refusal = self.refusal.take().or(trial.refusal.clone());
        self.rows += trial.errors.len();
        for row in &trial.errors {
            let largest = self.errors.entry(row.position).or_default();
            *largest = largest.max(row.size);
        }
        self.batch_sizes
            .extend(Some(trial.largest_batch()).filter(|&size| size > 1));
        self.rescalings += usize::from(scenario.rescales_adapters());
        if let [neighbour, subject] = &trial.exchanges[..] {
            self.split_prompts += usize::from(slow_steps(neighbour, subject) > 1);
        }
        for own in &trial.exchanges {
            self.cache_hits += usize::from(own.generation.cached >= Some(PAGE));
            self.hang_ups += usize::from(own.has_hung_up);
            self.accepted_drafts += own.generation.accepted_drafts.unwrap_or(0);
        }
    }

    pub fn is_identical(&self) -> bool {
        self.errors.values().all(|&size| size == 0.0)
    }

    pub fn last_position(&self) -> usize {
        self.errors.last_key_value().map_or(0, |(&position, _)| position)
    }

    /// "412 rows, at positions 12 to 2050".
    pub fn rows_in_words(&self) -> String {
        let first = self.errors.first_key_value().map_or(0, |(&position, _)| position);
        format!(
            "{}, at positions {first} to {}",
            count(self.rows, "row"),
            self.last_position()
        )
    }
}

/// How many of the neighbour's steps were slow while the subject ran.
fn slow_steps(neighbour: &Exchange, subject: &Exchange) -> usize {
    let Some(&answered) = subject.arrivals.last() else {
        return 0;
    };
    let mut steps = Vec::new();
    for pair in neighbour.arrivals.windows(2) {
        if pair[1] > subject.sent && pair[0] < answered {
            steps.push((pair[1] - pair[0]).as_secs_f32());
        }
    }
    let usual = stats::quantile(steps.iter().copied(), 0.25).unwrap_or(0.0);
    let slowest = stats::max(steps.iter().copied()).unwrap_or(0.0);
    let least = (SLOW_STEP * usual).max(SHARE_OF_THE_SLOWEST * slowest);
    steps.iter().filter(|&&seconds| seconds > least).count()
}
