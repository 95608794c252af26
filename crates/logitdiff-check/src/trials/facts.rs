//! What is known of the server, by which scenarios are planned.

use std::time::Duration;

use logitdiff_sources::live::{Dialect, Features};

use crate::scenario::{Call, Plain, Scenario};

/// Long enough for another client's request to arrive, and be scheduled.
const TO_OVERLAP: Duration = Duration::from_millis(100);
const MOST_STEPS_TO_OVERLAP: usize = 32;
/// A server that cannot score a prompt needs a prefill for each row. So many tokens are spent on those of one request.
const PREFILL_TOKENS: usize = 512;
const MOST_PREFILLED_ROWS: usize = 8;

pub struct Facts {
    pub features: Features,
    pub dialect: Dialect,
    pub alternatives: usize,
    pub context: usize,
    pub concurrency: usize,
    /// Whether the user allows changes that other clients would notice.
    pub may_change_state: bool,
    pub scores_prompts: bool,
    /// Whether a request can keep away from the cache.
    pub takes_salts: bool,
    /// Whether a fresh prompt is reported as not cached, so that a count of cached tokens can be held against it.
    pub counts_are_sound: bool,
    /// A position at which one of the cache's blocks ends. None where the server says that it has cached nothing.
    pub block_edge: Option<usize>,
    /// Whether its rows are those from which it samples, and not the model's own.
    pub scores_after_sampling: bool,
    pub speed: Speed,
}

/// The least seconds that a lone request has taken for each token of its prompt, and for each that it generated. Either
/// also holds the other's time, so both come nearer to the truth as longer requests are seen.
#[derive(Clone, Copy)]
pub struct Speed {
    pub prefill: f64,
    pub decode: f64,
}

impl Speed {
    pub const UNKNOWN: Self = Self {
        prefill: f64::MAX,
        decode: f64::MAX,
    };

    pub fn observe(&mut self, prompt_tokens: usize, generated: usize, seconds: f64) {
        self.prefill = self.prefill.min(seconds / prompt_tokens.max(1) as f64);
        self.decode = self.decode.min(seconds / generated.max(1) as f64);
    }
}

impl Facts {
    pub fn allows(&self, scenario: &Scenario) -> bool {
        let shares_its_context = self.features.slots.is_some();
        let mut adapters = scenario.calls.iter().filter_map(|call| call.adapter);
        scenario.longest() < self.context
            && scenario.concurrency() <= self.concurrency
            && (!shares_its_context || scenario.largest_wave() < self.context)
            && (scenario.plain != Plain::Prefill || self.dialect.can_continue())
            && (!scenario.rescales_adapters() || (self.may_change_state && self.features.can_rescale_adapters))
            && adapters.all(|adapter| adapter < self.features.adapters)
    }

    /// At least `steps`, and on a quick server enough for a request to be running still when the next one comes.
    pub fn steps_to_overlap(&self, steps: usize) -> usize {
        let needed = (TO_OVERLAP.as_secs_f64() / self.speed.decode) as usize;
        steps.max(needed.min(MOST_STEPS_TO_OVERLAP))
    }

    pub fn prefilled_rows(&self, call: &Call) -> usize {
        (PREFILL_TOKENS / call.tokens().max(1)).clamp(1, MOST_PREFILLED_ROWS)
    }

    /// About how long one trial takes, without what a batch or the cache saves.
    pub fn seconds_for(&self, scenario: &Scenario) -> f64 {
        let (mut prefilled, mut decoded) = (0, 0);
        for call in &scenario.calls {
            let generated = call.hangs_up_after.unwrap_or(call.generate);
            (prefilled, decoded) = (prefilled + call.prompt.length, decoded + generated);
            match scenario.plain {
                _ if call.is_helper => {}
                Plain::Again => (prefilled, decoded) = (prefilled + call.prompt.length, decoded + generated),
                Plain::Prefill if self.scores_prompts => prefilled += call.tokens(),
                Plain::Prefill => prefilled += call.tokens() * self.prefilled_rows(call).min(generated),
                Plain::Nothing => {}
            }
        }
        prefilled as f64 * self.speed.prefill + decoded as f64 * self.speed.decode
    }
}
