//! The kinds of run, by how much of a row they hold.

use serde::{Deserialize, Serialize};

/// How much of each row is known, from the least to the most.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[cfg_attr(feature = "schemars", derive(schemars::JsonSchema))]
#[serde(rename_all = "kebab-case")]
pub enum Basis {
    /// One logprob.
    ActualToken,
    /// The logprobs of the likeliest tokens.
    TopK,
    /// A golden's summary of the whole vocabulary.
    Sketch,
    /// Every value.
    Dense,
}
