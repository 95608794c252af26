//! Whether the trainer's logprobs are those of other tokens: of neighbours, or of none.
//!
//! ```text
//! distance(shift) = the mean of |the trainer's logprob of token i - the sampler's of token i + shift|
//! ```
//!
//! Most tokens are near-certain, and match any neighbour that is too. So the core's search for a shift is given whole
//! responses as its items, and not tokens. For example, let the sampler have -0.1, -2, -0.3, -1 and the trainer -2,
//! -0.3, -1, -0.2. Over the first three tokens, the distance is 1.43 as they are, and 0 at a shift of 1.

use super::finding::Fault;
use crate::batch::{Batch, Response, Token};
use crate::limits;
use logitdiff_core::internal::locate::{Distances, best_place, match_in, shifts_within};
use logitdiff_core::internal::stats::{self, Tally};

/// Whether the sides are shifted or unrelated shows in this many tokens of each response.
const ENOUGH_TOKENS: usize = 256;
/// So many responses are searched for a shift of their own.
const ENOUGH_RESPONSES: usize = 64;
/// The distance at these shifts is that of two different tokens.
const NEAREST_SHIFTS: [i64; 4] = [1, -1, 2, -2];

pub fn shifted(batch: &Batch, responses: &[usize]) -> Option<Fault> {
    let mut differing: Vec<&Response> = Vec::new();
    let mut longest = 0;
    for &index in responses {
        let response = &batch.responses[index];
        if response.tokens.len() > 1 && response.tokens.iter().take(ENOUGH_TOKENS).any(differs) {
            differing.push(response);
            longest = longest.max(response.tokens.len());
        }
    }
    let fewest = differing.len().min(limits::FEWEST_MATCHED_ROWS);
    let shift = best_place(&differing, shifts_within(longest), fewest, distances_of)?;

    let mut all = Gaps::default();
    for response in &differing {
        all.add(response, shift);
    }
    let Distances { before, after } = all.means();
    // Under heavy noise, many single responses miss the limit that all of them together meet.
    let matches = all.means().is_match() || match_in(&differing, shift, fewest, distances_of).is_some();
    (matches && all.after.count >= limits::FEWEST_MATCHED_LOGPROBS).then_some(Fault::Shifted { shift, before, after })
}

/// A shift that is another one in each response, as where one side pads on the left and the other on the right.
pub fn shifted_by_sequence(batch: &Batch) -> Option<Fault> {
    let (mut sequences, mut shifts) = (Vec::new(), Vec::new());
    let stride = batch.responses.len().div_ceil(ENOUGH_RESPONSES);
    for response in batch.responses.iter().step_by(stride) {
        // Among so many shifts, a short response can match one by chance.
        if response.tokens.len() < limits::FEWEST_SAMPLED_TOKENS {
            continue;
        }
        if let Some(shift) = best_place(&[response], shifts_within(response.tokens.len()), 1, distances_of)
            && distances_of(&response, shift).is_some_and(Distances::is_match)
        {
            sequences.push(response.number);
            shifts.push(shift);
        }
    }
    let shifts_differ = shifts.iter().any(|&shift| shift != shifts[0]);
    (shifts_differ && shifts.len() >= limits::FEWEST_MATCHED_ROWS)
        .then_some(Fault::ShiftedBySequence { sequences, shifts })
}

/// Whether the sides differ about as much as two different tokens do. No precision explains that.
pub fn are_unrelated(batch: &Batch, responses: &[usize]) -> bool {
    let from_neighbours = NEAREST_SHIFTS.map(|shift| distance(batch, responses, shift).mean());
    match stats::mean(from_neighbours) {
        Some(unrelated) => distance(batch, responses, 0).mean() > limits::UNRELATED_SHARE * unrelated,
        None => false,
    }
}

fn differs(token: &Token) -> bool {
    token.logprobs.difference().abs() > 0.0
}

/// The gaps without a shift and with it, over the same tokens.
#[derive(Default)]
struct Gaps {
    before: Tally,
    after: Tally,
}

impl Gaps {
    fn add(&mut self, response: &Response, shift: i64) {
        for index in 0..response.tokens.len().min(ENOUGH_TOKENS) {
            if let (Some(own), Some(shifted)) = (gap(response, index, 0), gap(response, index, shift)) {
                self.before.add(own);
                self.after.add(shifted);
            }
        }
    }

    fn means(&self) -> Distances {
        Distances {
            before: self.before.mean(),
            after: self.after.mean(),
        }
    }
}

/// None where the shift leaves fewer than half of the response's tokens, which could match by chance.
fn distances_of(response: &&Response, shift: i64) -> Option<Distances> {
    let mut gaps = Gaps::default();
    gaps.add(response, shift);
    let looked_at = response.tokens.len().min(ENOUGH_TOKENS);
    (2 * gaps.after.count >= looked_at).then_some(gaps.means())
}

/// Over the tokens of all these responses.
fn distance(batch: &Batch, responses: &[usize], shift: i64) -> Tally {
    let mut gaps = Tally::default();
    for &response in responses {
        let response = &batch.responses[response];
        for index in 0..response.tokens.len().min(ENOUGH_TOKENS) {
            gaps.extend(gap(response, index, shift));
        }
    }
    gaps
}

/// None where the other token is masked or not there, or a value is not finite. It is capped, so that one wild token
/// cannot decide a mean.
fn gap(response: &Response, index: usize, shift: i64) -> Option<f32> {
    let token = response.tokens[index];
    let other = response.tokens.get(index.checked_add_signed(shift as isize)?)?;
    let is_masked_between = i64::from(other.position) != i64::from(token.position) + shift;
    let gap = (token.logprobs.rescorer - other.logprobs.sampler).abs();
    if is_masked_between || !gap.is_finite() {
        return None;
    }
    Some(gap.min(limits::UNRELATED_NATS))
}
