//! Rows that hold the logprobs of only some tokens.

use std::borrow::Cow;

use logitdiff_files::Result;

/// What a run knows about one token's logprob.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Logprob {
    Exact(f32),
    /// A floor, or a stand-in for minus infinity such as -9999.
    AtMost(f32),
}

impl Logprob {
    pub fn exact(self) -> Option<f32> {
        if let Self::Exact(value) = self {
            Some(value)
        } else {
            None
        }
    }
}

/// One position of a run that does not score the whole vocabulary. A row with nothing in it was not scored.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct PartialRow {
    /// The logprob of the token that came next.
    pub actual: Option<Logprob>,
    /// The likeliest tokens, best first, each once, without floors. Every token left out is no likelier than the last
    /// one here, so an actual token that a server appended from further down belongs in `actual` alone.
    pub top: Vec<(u32, f32)>,
    /// The gap between neighbouring values that the format can store, or 0 where it holds whole floats.
    pub step: f32,
}

/// Partial rows, which may be too many to hold in memory.
pub trait PartialRows: Send + Sync {
    fn rows(&self) -> usize;
    fn read(&self, row: usize) -> Result<Cow<'_, PartialRow>>;

    /// All rows at once, where they are [`ActualRows`].
    fn as_actual(&self) -> Option<&[f32]> {
        None
    }
}

/// What servers send for minus infinity.
pub const FLOOR: f32 = -9999.0;

/// Whether a logprob only stands for "very small". -100 and -1000 are older stand-ins for minus infinity.
pub fn is_floor(logprob: f32) -> bool {
    logprob <= FLOOR || logprob == -100.0 || logprob == -1000.0
}

/// Rows with no top tokens, in four bytes each. Values come from [`Self::stored`].
pub struct ActualRows(pub Vec<f32>);

impl ActualRows {
    /// A NaN that `stored` never gives for a NaN.
    const UNSCORED: u32 = 0x7fc0_0001;

    pub fn stored(logprob: Option<f32>) -> f32 {
        match logprob {
            None => f32::from_bits(Self::UNSCORED),
            Some(logprob) if logprob.is_nan() => f32::NAN,
            Some(logprob) => logprob.max(FLOOR),
        }
    }

    pub fn is_unscored(value: f32) -> bool {
        value.to_bits() == Self::UNSCORED
    }
}

impl PartialRows for ActualRows {
    fn rows(&self) -> usize {
        self.0.len()
    }

    fn read(&self, row: usize) -> Result<Cow<'_, PartialRow>> {
        let value = Some(self.0[row]).filter(|&value| !Self::is_unscored(value));
        let actual = value.map(|value| {
            if is_floor(value) {
                Logprob::AtMost(value)
            } else {
                Logprob::Exact(value)
            }
        });
        Ok(Cow::Owned(PartialRow {
            actual,
            ..PartialRow::default()
        }))
    }

    fn as_actual(&self) -> Option<&[f32]> {
        Some(&self.0)
    }
}

impl PartialRows for Vec<PartialRow> {
    fn rows(&self) -> usize {
        self.len()
    }

    fn read(&self, row: usize) -> Result<Cow<'_, PartialRow>> {
        Ok(Cow::Borrowed(&self[row]))
    }
}
