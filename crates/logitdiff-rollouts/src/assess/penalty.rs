//! Does one side apply a repetition or presence penalty that the other lacks?
//!
//! Such a penalty lowers the tokens that have occurred before, and so raises all others. With d the trainer's logprob
//! minus the sampler's,
//!
//! ```text
//! gap = mean d of repeated tokens - mean d of new tokens
//! ```
//!
//! Repeated tokens tend to be likely ones, which a temperature moves too. So the gap is taken within bands of
//! probability, and the bands are averaged. It is a fault if it is beyond chance, and larger than the mean |d|.
//!
//! For example, a sampler with a penalty of 1.1 has a mean d of +0.4 on repeated tokens and -0.6 on new ones. The gap is
//! 1.0 and the mean |d| is 0.5. Stale weights may give the same mean |d|, but with both signs in both groups.

use std::collections::HashSet;

use super::finding::{Fault, Role};
use crate::batch::{Batch, Response};
use crate::limits;
use logitdiff_core::internal::stats::Tally;

/// The gap shows in this many tokens, so no more responses are read.
const ENOUGH_TOKENS: usize = 20_000;
/// The edges of the bands, as minus the logprob.
const BAND_EDGES: [f32; 7] = [0.1, 0.25, 0.5, 1.0, 2.0, 3.0, 5.0];

#[derive(Default)]
struct Differences {
    /// For each band, d of the new tokens and of the repeated ones.
    bands: [[Tally; 2]; BAND_EDGES.len() + 1],
    sizes: Tally,
    squares: Tally,
}

pub fn penalised(batch: &Batch) -> Option<Fault> {
    let mut differences = Differences::default();
    let stride = batch.token_count().div_ceil(ENOUGH_TOKENS).max(1);
    for response in batch.responses.iter().step_by(stride) {
        differences.add(response);
    }

    // A band's gap has the variance of d over this weight.
    let (mut weighted_gaps, mut weights) = (0.0, 0.0);
    for [new, repeated] in differences.bands {
        if new.count > 0 && repeated.count > 0 {
            let weight = new.count as f32 * repeated.count as f32 / (new.count + repeated.count) as f32;
            weighted_gaps += weight * (repeated.mean() - new.mean());
            weights += weight;
        }
    }
    if weights < limits::FEWEST_SAMPLED_TOKENS as f32 {
        return None;
    }
    let gap = weighted_gaps / weights;
    let by_chance = limits::MARGINS.fail * (limits::CORRELATED_POSITIONS * differences.squares.mean() / weights).sqrt();
    let side = if gap > 0.0 { Role::Sampler } else { Role::Trainer };
    (gap.abs() > differences.sizes.mean().max(by_chance)).then_some(Fault::Penalised { side, gap: gap.abs() })
}

impl Differences {
    fn add(&mut self, response: &Response) {
        if response.ids.is_empty() {
            return;
        }
        let (mut seen, mut next_unseen) = (HashSet::<u32>::new(), 0);
        for token in &response.tokens {
            let index = response.first_id + token.position as usize;
            seen.extend(&response.ids[next_unseen..index]);
            next_unseen = index;
            if !token.logprobs.is_informative() {
                continue;
            }
            // One wild token must not decide a mean.
            let difference = token.logprobs.difference().clamp(-limits::WILD_NATS, limits::WILD_NATS);
            let band = BAND_EDGES.partition_point(|&edge| edge < token.logprobs.surprise());
            self.bands[band][usize::from(seen.contains(&response.ids[index]))].add(difference);
            self.sizes.add(difference.abs());
            self.squares.add(difference * difference);
        }
    }
}
