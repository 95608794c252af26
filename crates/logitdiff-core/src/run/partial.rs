//! Rows that hold the logprobs of only some tokens.

use std::borrow::Cow;

use crate::error::Result;

/// What a run knows about one token's logprob.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Logprob {
    Exact(f32),
    /// A floor, or a stand-in for minus infinity such as -9999.
    AtMost(f32),
}

impl Logprob {
    pub fn exact(self) -> Option<f32> {
        if let Self::Exact(value) = self { Some(value) } else { None }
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
}

impl PartialRows for Vec<PartialRow> {
    fn rows(&self) -> usize {
        self.len()
    }

    fn read(&self, row: usize) -> Result<Cow<'_, PartialRow>> {
        Ok(Cow::Borrowed(&self[row]))
    }
}
