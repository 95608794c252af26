//! Reasons why a run that did not fail cannot be passed either. A pass claims that the candidate was looked at
//! (`coverage`), against a floor that can be believed (`baseline`), with a clear outcome (`thin_evidence`).

use crate::align::{Parting, StateName};
use crate::judge::Evidence;
use crate::precision::Precision;
use crate::routing::FlipLike;

/// Sequences are numbered as in the reference.
#[derive(Debug, Clone)]
pub enum Doubt {
    BrokenReference {
        sequence: usize,
        position: u32,
    },
    OtherInputs {
        sequence: usize,
        parting: Parting,
    },
    MissingSequences(Vec<usize>),
    MostlyUnscored {
        sequence: usize,
        compared: usize,
        expected: usize,
    },
    /// Nothing but position 0 was compared.
    OnlyFirstPositions,
    /// So many of the rows are flat, or certain of their token.
    BlankRows {
        blank: usize,
        of_rows: usize,
    },
    /// The reference puts this much of its probability on ids from `width` on, which the candidate lacks.
    CutVocabulary {
        mass: f32,
        width: usize,
    },
    /// The candidate does so, on ids that the reference lacks.
    ExtraVocabulary {
        mass: f32,
        width: usize,
    },
    /// The error is too large for `finest`, and nothing says that a coarser precision is meant.
    UnknownPrecision {
        finest: Precision,
        is_partly_fp32: bool,
    },
    Baseline(BaselineFault),
    FlipLike(FlipLike),
    /// Past the limit for doubt, and short of the one for failure.
    Borderline(Evidence),
    /// A layer leaves the noise, though the logits do not.
    DivergentLayer(StateName),
    UnjudgedParting {
        sequence: usize,
    },
    /// A server was asked for its likeliest tokens, and wrote one that its own logprobs put this far behind.
    NotGreedy {
        sequence: usize,
        behind: f32,
    },
    /// Its longest generation has far fewer tokens than it was asked for.
    CutShort {
        longest: usize,
        asked: usize,
    },
    /// The baseline is too quiet for its precision, and the error is this many times the baseline's.
    QuietBaseline {
        ratio: f32,
    },
    /// Position 0 matches as in fp32, and the rest does not.
    CleanStart,
    TooFewLogprobs(usize),
    /// A side holds only the order of its likeliest tokens.
    OnlyRanks,
    /// Lone logprobs differ by no more than a softmax in fp32 may move them, and nearly all in one direction.
    MayBeNormalising,
}

/// Why a baseline's error cannot stand for the noise.
#[derive(Debug, Clone)]
pub enum BaselineFault {
    OtherTokens {
        sequence: usize,
        parting: Parting,
    },
    NotFinite {
        sequence: usize,
        position: u32,
    },
    /// It was computed in a coarser precision than the candidate is held to.
    Coarser,
    /// It fails as a candidate would.
    Fails(Evidence),
    /// Its error is nearly that of unrelated logits.
    Useless,
    /// It and the candidate agree, far from the reference.
    SharesError,
}

impl Doubt {
    /// Whether part of the runs was not compared, so that a user's rule cannot settle it either.
    pub fn is_about_inputs(&self) -> bool {
        matches!(
            self,
            Self::BrokenReference { .. }
                | Self::OtherInputs { .. }
                | Self::MissingSequences(_)
                | Self::MostlyUnscored { .. }
                | Self::OnlyFirstPositions
                | Self::BlankRows { .. }
                | Self::CutVocabulary { .. }
                | Self::ExtraVocabulary { .. }
        )
    }
}
