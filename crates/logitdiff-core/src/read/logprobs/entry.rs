//! One token with its logprob and its alternatives.

use std::num::NonZeroU32;

use logitdiff_text::reply::{Listing, Score};

use super::token::Token;

/// One token with its scores.
#[derive(Debug, Clone, Default)]
pub struct Entry {
    pub token: Token,
    pub logprob: Option<f64>,
    pub top: Top,
}

impl Entry {
    pub fn unscored(token: Token) -> Self {
        Self {
            token,
            ..Self::default()
        }
    }

    pub fn is_scored(&self) -> bool {
        self.logprob.is_some() || !self.top.alternatives.is_empty()
    }
}

#[derive(Debug, Clone, Default)]
pub struct Top {
    pub alternatives: Vec<Alternative>,
    pub listing: Listing,
}

#[derive(Debug, Clone)]
pub struct Alternative {
    pub token: Token,
    pub logprob: f32,
    rank: Option<NonZeroU32>,
}

impl Alternative {
    pub fn rank(&self) -> Option<usize> {
        self.rank.map(|rank| rank.get() as usize)
    }
}

impl Top {
    pub fn new(scores: &[Score], listing: Listing) -> Self {
        let alternative = |score: &Score| Alternative {
            token: Token::of(score),
            // A null logprob is minus infinity, which strict JSON cannot spell.
            logprob: score.logprob.map_or(f32::NEG_INFINITY, |logprob| logprob as f32),
            rank: score.rank,
        };
        Self {
            alternatives: scores.iter().map(alternative).collect(),
            listing,
        }
    }
}
