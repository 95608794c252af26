//! Does one side log the likeliest token's logprob in place of the sampled token's?
//!
//! The two are the same token as often as the likeliest one is drawn. So the sides agree wherever the other side's token
//! is likely, the logged value is far higher wherever it is rare, and it is never far lower. And where the logged value
//! is sure of its token, the sides disagree no more often than that value leaves room for. That tells this fault from
//! tokens that are simply wrong.

use super::finding::{Fault, Role};
use super::values::{ROLES, value_of};
use crate::batch::Batch;
use crate::limits;
use logitdiff_core::internal::stats::{self, Tally};

/// The fault shows in this many tokens, so no more are read.
const ENOUGH_TOKENS: usize = 20_000;

pub fn logs_best_token(batch: &Batch) -> Option<Fault> {
    let side = ROLES.into_iter().find(|&side| fits(batch, side))?;
    Some(Fault::BestToken { side })
}

fn fits(batch: &Batch, side: Role) -> bool {
    let mut rare_gaps = Vec::new();
    let [mut likely_gaps, mut far_lower, mut room_for_others, mut others_drawn] = [Tally::default(); 4];
    for token in batch.some_tokens(ENOUGH_TOKENS) {
        let logged = value_of(side, token.logprobs);
        let other = value_of(side.other(), token.logprobs);
        let gap = logged - other;
        far_lower.add(f32::from(gap < -limits::WILD_NATS));
        if -other > limits::RARE_SURPRISE {
            rare_gaps.push(gap);
        } else if -other < limits::LIKELY_SURPRISE {
            likely_gaps.add(gap);
        }
        if -logged < limits::NEAR_CERTAIN_REST {
            room_for_others.add(-logged.exp_m1());
            others_drawn.add(f32::from(gap > limits::WILD_NATS));
        }
    }
    if rare_gaps.len() < limits::FEW_POSITIONS || likely_gaps.count < limits::FEWEST_SAMPLED_TOKENS {
        return false;
    }
    stats::median(rare_gaps).is_some_and(|gap| gap > limits::WILD_NATS)
        && likely_gaps.mean().abs() < limits::BEST_TOKEN_SLACK
        && far_lower.mean() < limits::BEST_TOKEN_SLACK
        && others_drawn.mean() < room_for_others.mean() + limits::BEST_TOKEN_SLACK
}
