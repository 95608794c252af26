//! The shapes that an error can have, each with the facts that show it. Sequences are numbered as in the reference,
//! and a ratio is to the noise.

use std::ops::Range;

use serde::Serialize;

use crate::judge::{Channel, Evidence, Skew, SkewCause};
use crate::measure::kernel::Mismatch;

/// The shape of an error, which says where to look for its cause.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[cfg_attr(feature = "schemars", derive(schemars::JsonSchema))]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Pattern {
    NonFinite,
    Shifted,
    SequencesSwapped,
    Scaled,
    Softcapped,
    VocabularyRange,
    Isolated,
    Onset,
    SomeSequences,
    PositionDependent,
    Truncated,
    Offset,
    Uniform,
    /// In an RL batch, one side has a repetition or presence penalty.
    Penalised,
    /// In an RL batch, the error falls along the responses.
    Fading,
}

pub struct Finding {
    pub shape: Shape,
    /// The channel that its ratios are of.
    pub channel: Channel,
    /// The ratio that is left once it is accounted for.
    pub remaining: Option<f32>,
}

pub enum Shape {
    NonFinite(NonFinite),
    Shifted(Shifted),
    Swapped(Swapped),
    Scaled(Scaled),
    Capped(Capped),
    Offset(Offset),
    Skewed(SkewCause, Skew),
    LoudIds(LoudIds),
    Isolated(Isolated),
    Onset(Onset),
    SomeSequences(SomeSequences),
    Growth(Growth),
    Uniform(Uniform),
}

impl Shape {
    pub fn pattern(&self) -> Pattern {
        match self {
            Self::NonFinite(_) => Pattern::NonFinite,
            Self::Shifted(_) => Pattern::Shifted,
            Self::Swapped(_) => Pattern::SequencesSwapped,
            Self::Scaled(_) => Pattern::Scaled,
            Self::Capped(_) => Pattern::Softcapped,
            Self::Offset(Offset {
                renormalised: Some(_), ..
            }) => Pattern::Truncated,
            Self::Offset(_) => Pattern::Offset,
            Self::Skewed(SkewCause::Truncation(_), _) => Pattern::Truncated,
            Self::Skewed(..) => Pattern::Scaled,
            Self::LoudIds(_) => Pattern::VocabularyRange,
            Self::Isolated(_) => Pattern::Isolated,
            Self::Onset(_) => Pattern::Onset,
            Self::SomeSequences(_) => Pattern::SomeSequences,
            Self::Growth(_) => Pattern::PositionDependent,
            Self::Uniform(_) => Pattern::Uniform,
        }
    }
}

pub struct NonFinite {
    /// The earliest such row, and its wrong ids.
    pub sequence: usize,
    pub position: u32,
    pub ids: Mismatch,
    /// True where the candidate has a number for an id that the reference masks.
    pub is_unmasked: bool,
    pub sequences: Vec<usize>,
    pub rows: usize,
    pub of_rows: usize,
}

/// How well the candidate's wrong rows match other rows of the reference.
pub struct RowMatch {
    pub share: f32,
    /// Their distance from their own rows, and from those.
    pub before: f32,
    pub after: f32,
    pub first_position: Option<u32>,
    pub sequences: Vec<usize>,
}

pub struct Shifted {
    /// The candidate's row t is the reference's row t + shift.
    pub shift: i64,
    pub differs_between_sequences: bool,
    pub rows: RowMatch,
}

pub struct Swapped {
    /// For each of `rows.sequences`, the sequence whose logits it holds.
    pub sources: Vec<usize>,
    pub searched_all: bool,
    pub rows: RowMatch,
}

pub struct Scaled {
    pub scale: f32,
    pub part: ScaledPart,
    pub first_position: Option<u32>,
    pub sequences: Vec<usize>,
}

pub enum ScaledPart {
    All,
    Generated,
    /// This share of the positions.
    Share(f32),
}

pub struct Capped {
    pub cap: f64,
    /// False where it is the reference that caps its logits.
    pub in_candidate: bool,
}

pub struct Offset {
    /// The candidate's listed logprobs minus the reference's, as a median over the rows.
    pub offset: f32,
    /// The side whose likeliest tokens were given all the probability, if that is the cause.
    pub renormalised: Option<Party>,
}

/// One of the two runs that are compared.
#[derive(Clone, Copy)]
pub enum Party {
    Reference,
    Candidate,
}

pub struct LoudIds {
    pub ranges: Vec<Range<usize>>,
    pub widest: Range<usize>,
    /// How many times louder than the other ids they are.
    pub contrast: f32,
    pub shard: Option<Shard>,
    /// Whether the edges are those of a golden's sketch.
    pub is_approximate: bool,
}

/// One of so many equal parts of the vocabulary.
pub struct Shard {
    pub index: usize,
    pub count: usize,
}

pub struct Isolated {
    /// In order, and at least one.
    pub positions: Vec<u32>,
    pub sequences: Vec<usize>,
    pub ratio: f32,
    pub period: Option<u32>,
    /// Whether each wrong row is the reference's previous one.
    pub is_stale: bool,
}

pub struct Onset {
    /// The earliest onset of any sequence, and the latest.
    pub first: u32,
    pub last: u32,
    pub ratio: f32,
    pub sequences: Vec<usize>,
    /// How many sequences are long enough to show it.
    pub reaching: usize,
    pub is_at_generation: bool,
    pub was_clean: bool,
    pub recovers: bool,
}

pub struct SomeSequences {
    pub sequences: Vec<usize>,
    pub of_sequences: usize,
    pub ratio: f32,
    pub first_position: Option<u32>,
    pub lengths: Lengths,
}

/// The wrong sequences beside the clean ones.
pub enum Lengths {
    Shorter,
    Longer,
    Mixed,
}

pub struct Growth {
    /// The ratio up to one position, and past another.
    pub early_end: u32,
    pub early_ratio: f32,
    pub late_start: u32,
    pub late_ratio: f32,
    /// False where position 0 was not compared.
    pub starts_clean: bool,
}

pub struct Uniform {
    /// Of the whole run.
    pub ratio: f32,
    /// The failure that says most.
    pub evidence: Evidence,
    /// Whether position 0 is clean in a run that is clearly loud.
    pub spares_first_position: bool,
}
