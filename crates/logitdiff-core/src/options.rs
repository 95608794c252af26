//! What a user may ask of a comparison.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::precision::Precision;
use logitdiff_files::{Error, Flag, Result, Spelling, message};

/// How to compare. The defaults suit most runs; the fields are named after the command's flags.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Options {
    /// The arithmetic that the candidate is meant to use. Inferred when not given.
    pub precision: Option<Precision>,
    /// A rule: every value is within `atol + rtol * |reference|`. The one not given is 1e-5.
    pub atol: Option<f64>,
    pub rtol: Option<f64>,
    /// A rule: KL is under this at every position.
    pub max_kl: Option<f64>,
    /// For `max_kl`, floors both sides' probabilities at this and renormalises them.
    pub clip_logits_epsilon: Option<f64>,
    /// A rule: the top five tokens mostly agree, and their values are within `atol` and `rtol`, here 0.4 by default.
    pub two_tier: bool,
    /// A rule: where two generations part, each side's token is in the other's top N.
    pub top_n: Option<usize>,
    /// Leaves position 0 out of the verdict. It is still reported.
    pub skip_first_token: bool,
    /// Compares only this many positions from the start of each sequence.
    pub token_size: Option<usize>,
    /// Leaves out the positions that read one of these tokens, such as image placeholders.
    pub ignore_token_ids: Vec<u32>,
    /// Accepts a mean KL up to this, as for a quantised model. Faults with a shape still fail.
    pub accept_kl: Option<f64>,
    /// Likewise accepts a rise in perplexity up to this many percent.
    pub accept_perplexity: Option<f64>,
    /// How many experts a router chooses, where the runs do not say.
    pub experts_per_token: Option<usize>,
    /// The candidate's layer for a layer of the reference, where their names differ.
    pub layer_map: BTreeMap<String, String>,
    /// How the caller writes these options, so that the report can name them in the same way.
    #[doc(hidden)]
    #[serde(skip)]
    pub spelling: Spelling,
}

#[derive(Debug, Clone, Copy)]
pub(crate) struct Tolerance {
    pub atol: f64,
    pub rtol: f64,
}

/// MaxText's default for either tolerance.
const DEFAULT_TOLERANCE: f64 = 1e-5;
/// TensorRT-LLM's tolerance in the second tier.
const TWO_TIER_TOLERANCE: f64 = 0.4;

impl Options {
    /// Whether the user leaves out the row at `position`, which has read `token`.
    pub(crate) fn skips(&self, position: usize, is_numbered: bool, token: Option<u32>) -> bool {
        (self.skip_first_token && position == 0 && is_numbered)
            || token.is_some_and(|token| self.ignore_token_ids.contains(&token))
    }

    /// Where a rule uses one.
    pub(crate) fn tolerance(&self) -> Option<Tolerance> {
        let default = if self.two_tier {
            TWO_TIER_TOLERANCE
        } else {
            DEFAULT_TOLERANCE
        };
        (self.two_tier || self.atol.is_some() || self.rtol.is_some()).then(|| Tolerance {
            atol: self.atol.unwrap_or(default),
            rtol: self.rtol.unwrap_or(default),
        })
    }

    pub(crate) fn accepts_loss(&self) -> bool {
        self.accept_kl.is_some() || self.accept_perplexity.is_some()
    }

    pub(crate) fn has_rules(&self) -> bool {
        self.tolerance().is_some() || self.max_kl.is_some() || self.top_n.is_some()
    }

    pub(crate) fn validate(&self) -> Result<()> {
        let limits = [
            ("atol", self.atol),
            ("rtol", self.rtol),
            ("max-kl", self.max_kl),
            ("accept-kl", self.accept_kl),
            ("accept-perplexity", self.accept_perplexity),
            ("clip-logits-epsilon", self.clip_logits_epsilon),
        ];
        for (name, limit) in limits {
            if let Some(limit) = limit
                && !(0.0..f64::INFINITY).contains(&limit)
            {
                return Err(Error::usage(
                    message!("{} is {limit}", Flag::named(name)),
                    "Give a finite number that is not negative.",
                ));
            }
        }
        if let Some(epsilon) = self.clip_logits_epsilon
            && epsilon >= 1.0
        {
            let flag = Flag::named("clip-logits-epsilon");
            let cause = message!("{} is {epsilon}, which would make every token equally likely", flag);
            return Err(Error::usage(cause, "Give a small probability, such as 1e-6."));
        }
        let counts = [
            ("token-size", self.token_size),
            ("top-n", self.top_n),
            ("experts-per-token", self.experts_per_token),
        ];
        for (name, count) in counts {
            if count == Some(0) {
                return Err(Error::usage(message!("{} is 0", Flag::named(name)), "Give 1 or more."));
            }
        }
        if self.accepts_loss() && self.has_rules() {
            let cause = "an accepted loss and a fixed rule cannot both decide the verdict";
            return Err(Error::usage(
                cause,
                message!(
                    "Give either {} and {}, or the rules.",
                    Flag::named("accept-kl"),
                    Flag::named("accept-perplexity")
                ),
            ));
        }
        Ok(())
    }
}
