//! What the difference costs, in the figures that trainers log. d is the trainer's logprob minus the sampler's.

use serde::Serialize;

use super::batch::{Batch, Response};
use crate::limits;
use logitdiff_core::internal::judge::Logprobs;
use logitdiff_core::internal::parallel::{cores, map_jobs};
use logitdiff_core::internal::screening::Totals;
use logitdiff_files::Result;

/// Importance weights are clipped to between one over this and this, as verl does by default.
pub const CLIP: f64 = 2.0;
/// Past this many nats a weight only overflows.
const LARGEST_DIFFERENCE: f64 = 50.0;
/// The responses are summed in at most this many groups. It is fixed, so that the sums do not depend on the cores.
const GROUPS: usize = 256;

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

/// The core's sums, with the sampler as the reference, and those that only RL needs.
#[derive(Default)]
struct Sums {
    totals: Totals,
    /// Of each importance weight less 1, which keeps the digits of a small difference.
    excess_weights: f64,
    squared_weights: f64,
    bounded_k3: f64,
    probability_gaps: f64,
    largest_probability_gap: f64,
    clipped_tokens: usize,
    clipped_sequences: usize,
    /// The tokens of the sequences that are not bit-identical.
    differing_tokens: usize,
}

impl Sums {
    fn of_group(responses: &[Response]) -> Result<Self> {
        let mut sums = Self::default();
        for response in responses {
            sums.merge(&Self::of(response));
        }
        Ok(sums)
    }

    fn of(response: &Response) -> Self {
        let mut sums = Self::default();
        for logprobs in response.logprobs() {
            if logprobs.difference().is_finite() {
                sums.add(logprobs);
            }
        }
        // A sequence's weight is the product of its tokens' weights.
        sums.clipped_sequences = usize::from(sums.totals.difference.abs() > CLIP.ln());
        if sums.totals.abs_difference > 0.0 {
            sums.differing_tokens = sums.totals.scored;
        }
        sums
    }

    fn add(&mut self, logprobs: Logprobs) {
        let weight = self.totals.add(logprobs.sampler, logprobs.rescorer, LARGEST_DIFFERENCE);
        self.excess_weights += weight.excess;
        self.squared_weights += (1.0 + weight.excess).powi(2);
        self.clipped_tokens += usize::from(weight.factor > CLIP);

        let difference = f64::from(logprobs.rescorer) - f64::from(logprobs.sampler);
        let bound = f64::from(limits::WILD_NATS);
        if difference.abs() <= bound {
            self.bounded_k3 += weight.excess - difference;
        } else {
            let bounded = bound.copysign(difference);
            self.bounded_k3 += bounded.exp_m1() - bounded;
        }

        let larger_probability = logprobs.rescorer.max(logprobs.sampler).min(0.0).exp();
        let probability_gap = f64::from(larger_probability) * (1.0 - weight.factor.recip());
        self.probability_gaps += probability_gap;
        self.largest_probability_gap = self.largest_probability_gap.max(probability_gap);
    }

    fn merge(&mut self, other: &Self) {
        self.totals.merge(&other.totals);
        self.excess_weights += other.excess_weights;
        self.squared_weights += other.squared_weights;
        self.bounded_k3 += other.bounded_k3;
        self.probability_gaps += other.probability_gaps;
        self.largest_probability_gap = self.largest_probability_gap.max(other.largest_probability_gap);
        self.clipped_tokens += other.clipped_tokens;
        self.clipped_sequences += other.clipped_sequences;
        self.differing_tokens += other.differing_tokens;
    }
}

impl Metrics {
    pub fn of(batch: &Batch) -> Result<Self> {
        let sequences = batch.responses.len();
        let groups = batch.responses.chunks(sequences.div_ceil(GROUPS).max(1));
        let mut sums = Sums::default();
        for group in map_jobs(groups.collect(), cores(), Sums::of_group)? {
            sums.merge(&group);
        }
        let totals = &sums.totals;
        let tokens = totals.scored.max(1) as f64;
        let mean_ratio = 1.0 + sums.excess_weights / tokens;
        Ok(Self {
            positions: totals.scored,
            sequences,
            k3: totals.k3 / tokens,
            token_mult_prob_error: totals.exp_abs / tokens,
            rollout_probs_diff_mean: sums.probability_gaps / tokens,
            rollout_probs_diff_max: sums.largest_probability_gap,
            mean_abs_diff: totals.abs_difference / tokens,
            max_abs_diff: totals.max_abs.into(),
            mean_diff: totals.difference / tokens,
            mean_ratio,
            effective_sample_size: (mean_ratio.powi(2) / (sums.squared_weights / tokens)).min(1.0),
            clipped_tokens: sums.clipped_tokens as f64 / tokens,
            clipped_sequences: sums.clipped_sequences as f64 / sequences.max(1) as f64,
            bounded_k3: sums.bounded_k3 / sums.differing_tokens.max(1) as f64,
        })
    }
}
