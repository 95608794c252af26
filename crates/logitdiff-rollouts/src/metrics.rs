//! What the difference costs, in the figures that trainers log. d is the trainer's logprob minus the sampler's.

use serde::Serialize;

use super::batch::{Batch, Response};
use crate::limits;
use logitdiff_core::internal::parallel::{cores, map_jobs};
use logitdiff_files::Result;

/// Importance weights are clipped to between one over this and this, as verl does by default.
pub const CLIP: f64 = 2.0;
/// Past this many nats a weight only overflows.
const LARGEST_DIFFERENCE: f64 = 50.0;

/// Over the tokens that the mask keeps and that are finite on both sides. It is flat, for a logger.
#[derive(Clone, Default, Serialize)]
#[cfg_attr(feature = "schemars", derive(schemars::JsonSchema))]
#[cfg_attr(feature = "schemars", schemars(rename = "RolloutMetrics"))]
pub struct Metrics {
    /// How many tokens.
    pub positions: usize,
    pub sequences: usize,
    /// The mean of exp(d) - 1 - d: verl's k3_kl, NeMo-RL's gen_kl_error and prime-rl's mismatch_kl.
    pub k3: f64,
    /// The mean of exp|d|, as in NeMo-RL.
    pub token_mult_prob_error: f64,
    /// The mean and the largest absolute difference of probabilities, as in verl.
    pub rollout_probs_diff_mean: f64,
    pub rollout_probs_diff_max: f64,
    /// The mean of |d|: slime's train_rollout_logprob_abs_diff and TRL's sampling_logp_difference.
    pub mean_abs_diff: f64,
    pub max_abs_diff: f64,
    pub mean_diff: f64,
    /// The mean of exp(d), which is 1 where the tokens were drawn from the logged distribution.
    pub mean_ratio: f64,
    /// Of the tokens' importance weights, as a share of the tokens.
    pub effective_sample_size: f64,
    /// The share of the tokens, and of the sequences, whose weight is over 2 or under 1/2.
    pub clipped_tokens: f64,
    pub clipped_sequences: f64,
    /// k3 with d cut off at 1 nat, and without bit-identical sequences. Its size is what is judged.
    pub bounded_k3: f64,
}

#[derive(Default)]
struct Sums {
    tokens: usize,
    differences: f64,
    sizes: f64,
    largest_size: f64,
    /// Each weight less 1, which keeps the digits of a small k3.
    weights: f64,
    squared_weights: f64,
    bounded_k3: f64,
    size_weights: f64,
    probability_gaps: f64,
    largest_probability_gap: f64,
    clipped: usize,
}

impl Sums {
    fn of(response: &Response) -> Self {
        let mut sums = Self::default();
        for logprobs in response.logprobs().filter(|logprobs| logprobs.difference().is_finite()) {
            let difference = f64::from(logprobs.scorer) - f64::from(logprobs.sampler);
            let excess = difference.clamp(-LARGEST_DIFFERENCE, LARGEST_DIFFERENCE).exp_m1();
            let bounded = difference.clamp(-f64::from(limits::WILD_NATS), f64::from(limits::WILD_NATS));
            let size_weight = difference.abs().min(LARGEST_DIFFERENCE).exp();
            let likelier = logprobs.scorer.max(logprobs.sampler).min(0.0).exp();
            let probability_gap = f64::from(likelier) * (1.0 - size_weight.recip());
            sums.tokens += 1;
            sums.differences += difference;
            sums.sizes += difference.abs();
            sums.largest_size = sums.largest_size.max(difference.abs());
            sums.weights += excess;
            sums.squared_weights += (1.0 + excess).powi(2);
            sums.bounded_k3 += if bounded == difference {
                excess
            } else {
                bounded.exp_m1()
            } - bounded;
            sums.size_weights += size_weight;
            sums.probability_gaps += probability_gap;
            sums.largest_probability_gap = sums.largest_probability_gap.max(probability_gap);
            sums.clipped += usize::from(size_weight > CLIP);
        }
        sums
    }
}

impl Metrics {
    pub fn of(batch: &Batch) -> Result<Self> {
        let sums = map_jobs(batch.responses.iter().collect(), cores(), |response| {
            Ok(Sums::of(response))
        })?;
        let total = |figure: fn(&Sums) -> f64| sums.iter().map(figure).sum::<f64>();
        let largest = |figure: fn(&Sums) -> f64| sums.iter().map(figure).fold(0.0, f64::max);
        let positions = sums.iter().map(|sums| sums.tokens).sum::<usize>();
        let mean = |figure| total(figure) / positions.max(1) as f64;
        let differing_tokens = total(|sums| if sums.sizes > 0.0 { sums.tokens as f64 } else { 0.0 });
        let mean_ratio = 1.0 + mean(|sums| sums.weights);
        Ok(Self {
            positions,
            sequences: sums.len(),
            k3: mean(|sums| sums.weights - sums.differences),
            token_mult_prob_error: mean(|sums| sums.size_weights),
            rollout_probs_diff_mean: mean(|sums| sums.probability_gaps),
            rollout_probs_diff_max: largest(|sums| sums.largest_probability_gap),
            mean_abs_diff: mean(|sums| sums.sizes),
            max_abs_diff: largest(|sums| sums.largest_size),
            mean_diff: mean(|sums| sums.differences),
            mean_ratio,
            effective_sample_size: (mean_ratio.powi(2) / mean(|sums| sums.squared_weights)).min(1.0),
            clipped_tokens: mean(|sums| sums.clipped as f64),
            clipped_sequences: total(|sums| f64::from(sums.differences.abs() > CLIP.ln())) / sums.len().max(1) as f64,
            bounded_k3: total(|sums| sums.bounded_k3) / differing_tokens.max(1.0),
        })
    }
}
