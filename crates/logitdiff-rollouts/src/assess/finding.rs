//! What can be wrong with a batch, each with the facts that show it. Sequences are numbered as in the dump.

use super::part::Axis;
use logitdiff_core::internal::judge::{Skew, SkewCause};

/// Which of the two programs gave a logprob.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Role {
    Trainer,
    Sampler,
}

impl Role {
    pub fn other(self) -> Self {
        match self {
            Self::Trainer => Self::Sampler,
            Self::Sampler => Self::Trainer,
        }
    }
}

/// One token: the index of its response in the batch, and its own there.
#[derive(Debug, Clone, Copy)]
pub struct Spot {
    pub response: usize,
    pub token: usize,
}

pub enum Fault {
    NonFinite {
        side: Role,
        tokens: usize,
        first: Spot,
    },
    /// That side holds only zeros in these sequences.
    Unfilled {
        side: Role,
        sequences: Vec<usize>,
    },
    /// The trainer's value for token i is the sampler's for token i + shift.
    Shifted {
        shift: i64,
        before: f32,
        after: f32,
    },
    /// The same, by another number of tokens in each of these sequences.
    ShiftedBySequence {
        sequences: Vec<usize>,
        shifts: Vec<i64>,
    },
    Skewed {
        cause: SkewCause,
        skew: Skew,
    },
    /// Each of these ratios is to the batch's clean part.
    Sequences {
        sequences: Vec<usize>,
        ratio: f32,
    },
    Ranks {
        ranks: Vec<u32>,
        sequences: Vec<usize>,
        ratio: f32,
    },
    Onset {
        axis: Axis,
        from: u32,
        sequences: Vec<usize>,
        ratio: f32,
    },
    Growth {
        ratio: f32,
    },
    Column {
        position: u32,
        ratio: f32,
    },
    /// The largest first, and at least one.
    Tokens {
        spots: Vec<Spot>,
        limit: f32,
    },
    /// That side's logprob is exactly 0, and the other side's is far from it.
    Zeros {
        side: Role,
        spots: Vec<Spot>,
    },
    /// That side's logprobs of repeated tokens lie this far under the other's, as against new tokens.
    Penalised {
        side: Role,
        gap: f32,
    },
    /// That side holds the logprob of each row's likeliest token.
    BestToken {
        side: Role,
    },
    Fading {
        ratio: f32,
    },
    TurnStarts {
        ratio: f32,
    },
    /// These two are against the baseline, or the job's first steps.
    Louder {
        ratio: f32,
        limit: f32,
        is_drift: bool,
    },
    HeavierTail {
        share: f32,
    },
    Unrelated,
}

pub enum Doubt {
    AllMasked,
    Unfilled(Role),
    /// So many tokens are not near-certain.
    TooFewTokens(usize),
    /// The bounded k3 is past that of any healthy job, and no sound baseline says that it is this one's noise.
    Loud {
        limit: f32,
        has_baseline: bool,
    },
    /// So many tokens are over a nat apart that they alone bring k3 past that of any healthy job.
    ManyOutliers(usize),
    /// So many sequences form a group whose error is this many times the others', which their text may explain.
    TwoGroups {
        sequences: usize,
        ratio: f32,
    },
    /// The error is this many times that of the job's first steps, which is too little to fail.
    Drift(f32),
    /// The baseline has a fault of its own, or too few tokens.
    UnsoundBaseline,
}
