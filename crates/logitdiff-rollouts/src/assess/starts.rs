//! Is the error larger where the responses start, or where their later turns do?
//!
//! Those tokens depend most on what came before, so a wrong prompt or template shows there, and hardly in the mean of a
//! long response. Each group of tokens is compared with a group that is far from such a place:
//!
//! ```text
//! fail if   mean log error of the group - that of the other  >  ln(2.8) + 3.3 × √(3 / n + 3 / m)
//! ```
//!
//! n and m are the groups' sizes, and the 3 allows for neighbours that are alike. For example, 150 turns start with an
//! error of 0.5, and 10,000 other tokens have 0.04. The ratio is 12, and the limit is 2.8 × 1.6 = 4.5.

use super::errors::Errors;
use super::finding::Fault;
use crate::limits;
use logitdiff_core::internal::stats::Tally;

/// The first few tokens of the responses, against their second halves. Position 0 is left to the test of columns.
pub fn fading(errors: &Errors) -> Option<Fault> {
    let start_length = limits::SHORTEST_STRETCH as u32;
    let (mut early, mut late) = (Tally::default(), Tally::default());
    for (index, response) in errors.batch.responses.iter().enumerate() {
        let second_half = (response.tokens.len() as u32 / 2).max(2 * start_length);
        for (place, log_error) in errors.along(index, 0..) {
            if (1..=start_length).contains(&place) {
                early.add(log_error);
            } else if place >= second_half {
                late.add(log_error);
            }
        }
    }
    ratio_if_too_large(early, late).map(|ratio| Fault::Fading { ratio })
}

/// The first token of each turn but the first, against all tokens.
pub fn wrong_turn_starts(errors: &Errors) -> Option<Fault> {
    let mut starts = Tally::default();
    for (index, response) in errors.batch.responses.iter().enumerate() {
        for token in 1..response.tokens.len() {
            if response.tokens[token].position != response.tokens[token - 1].position + 1 {
                starts.extend(
                    errors
                        .in_passage(index, token..token + 1)
                        .map(|(_, log_error)| log_error),
                );
            }
        }
    }
    let ratio = ratio_if_too_large(starts, Tally::of(&errors.levels))?;
    Some(Fault::TurnStarts { ratio })
}

fn ratio_if_too_large(suspects: Tally, others: Tally) -> Option<f32> {
    if suspects.count == 0 || others.count == 0 {
        return None;
    }
    // The logarithm of one token's error deviates by less than 1.
    let variance = limits::CORRELATED_POSITIONS * (1.0 / suspects.count as f32 + 1.0 / others.count as f32);
    let log_ratio = suspects.mean() - others.mean();
    (log_ratio > limits::OWN_STRETCH_ROOM.ln() + limits::MARGINS.fail * variance.sqrt()).then(|| log_ratio.exp())
}
