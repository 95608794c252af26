//! Each token's error.
//!
//! Noise in the logits moves a logprob in proportion to the probability of all other tokens. So, with d the difference
//! of a token's two logprobs and p its probability,
//!
//! ```text
//! error = |d| / (1 - p)
//! ```
//!
//! is about the same for likely and unlikely tokens, and so for easy and hard prompts. For example, a d of 0.004 at a
//! p of 0.9, and a d of 0.036 at a p of 0.1, are both an error of 0.04.

use std::ops::Range;

use serde::Serialize;

use crate::batch::{Batch, Response};
use crate::limits;
use logitdiff_core::internal::judge::Logprobs;
use logitdiff_core::internal::parallel::{cores, map_jobs};
use logitdiff_core::internal::stats;
use logitdiff_core::internal::stats::Tally;
use logitdiff_files::Result;

/// Quantiles are taken from this many tokens.
const SAMPLED_TOKENS: usize = 100_000;

/// All that a batch needs to leave to serve as a baseline.
#[derive(Debug, Clone, Copy, Serialize, serde::Deserialize)]
#[cfg_attr(feature = "schemars", derive(schemars::JsonSchema))]
pub struct Noise {
    /// The geometric mean of the errors.
    pub level: f32,
    /// The error that one token in a hundred exceeds.
    pub tail: f32,
    /// How many tokens have an error.
    pub tokens: usize,
    pub bounded_k3: f32,
}

impl Noise {
    /// Of several batches together.
    pub fn pooled(all: &[Self]) -> Option<Self> {
        Some(Self {
            level: stats::median(all.iter().map(|noise| noise.level))?,
            tail: stats::max(all.iter().map(|noise| noise.tail))?,
            tokens: all.iter().map(|noise| noise.tokens).sum(),
            bounded_k3: stats::median(all.iter().map(|noise| noise.bounded_k3))?,
        })
    }
}

pub struct Errors<'a> {
    pub batch: &'a Batch,
    /// For each token of each response, the logarithm of its softened error. It is NaN where the token has none.
    logs: Vec<Vec<f32>>,
    /// The sum of those of each response.
    pub levels: Vec<Tally>,
    tail: f32,
}

/// None for a token that says nothing of the noise: a near-certain one, or one that is bit-identical.
pub fn error_of(logprobs: Logprobs) -> Option<f32> {
    let size = logprobs.difference().abs();
    (logprobs.is_informative() && size > 0.0).then(|| size / (1.0 - (-logprobs.surprise()).exp()))
}

impl<'a> Errors<'a> {
    pub fn new(batch: &'a Batch) -> Result<Self> {
        let some: Vec<f32> = batch
            .some_tokens(SAMPLED_TOKENS)
            .filter_map(|token| error_of(token.logprobs))
            .collect();
        let quantile = |share| stats::quantile(some.iter().copied(), share).unwrap_or(0.0);
        // One difference may be near zero by chance, which must not make a wild logarithm.
        let softening = quantile(limits::SOFTENING_QUANTILE);
        let logs_of = |response: &Response| {
            let log = |logprobs| error_of(logprobs).map_or(f32::NAN, |error| error.hypot(softening).ln());
            Ok(response.logprobs().map(log).collect::<Vec<f32>>())
        };
        let logs = map_jobs(batch.responses.iter().collect(), cores(), logs_of)?;
        let levels = logs
            .iter()
            .map(|logs| logs.iter().copied().filter(|log| !log.is_nan()).collect())
            .collect();
        Ok(Self {
            batch,
            logs,
            levels,
            tail: quantile(limits::TAIL_QUANTILE),
        })
    }

    /// None where too few tokens have an error.
    pub fn noise(&self, bounded_k3: f32) -> Option<Noise> {
        let all = Tally::of(&self.levels);
        let noise = Noise {
            level: all.mean().exp(),
            tail: self.tail,
            tokens: all.count,
            bounded_k3,
        };
        (all.count >= limits::FEWEST_SAMPLED_TOKENS).then_some(noise)
    }

    /// The logarithms of one response's errors, each with its token's entry of `places`.
    pub fn along(&self, response: usize, places: impl Iterator<Item = u32>) -> impl Iterator<Item = (u32, f32)> {
        places
            .zip(self.logs[response].iter().copied())
            .filter(|(_, log)| !log.is_nan())
    }

    /// The logarithms of the errors of some of one response's tokens, each with its token's position.
    pub fn in_passage(&self, response: usize, tokens: Range<usize>) -> impl Iterator<Item = (u32, f32)> {
        let positions = self.batch.responses[response].tokens[tokens.clone()]
            .iter()
            .map(|token| token.position);
        positions
            .zip(self.logs[response][tokens].iter().copied())
            .filter(|(_, log)| !log.is_nan())
    }

    /// The mean logarithm of these responses' errors.
    pub fn level_of(&self, responses: &[usize]) -> Tally {
        let levels: Vec<Tally> = responses.iter().map(|&response| self.levels[response]).collect();
        Tally::of(&levels)
    }
}
