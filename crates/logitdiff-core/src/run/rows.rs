use std::borrow::Cow;

use crate::Result;

/// The number type that a run's values are stored in.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Dtype {
    F64,
    F32,
    F16,
    Bf16,
}

/// A matrix that is read a row at a time. Several threads read at once, each through a stretch of consecutive rows.
pub trait DenseRows: Send + Sync {
    fn rows(&self) -> usize;
    fn width(&self) -> usize;
    fn dtype(&self) -> Dtype;

    /// Row `row`, `width()` long: borrowed from the source where that is f32 in memory, or else decoded into `buffer`,
    /// which the caller reuses so that reading allocates nothing.
    fn read<'a>(&'a self, row: usize, buffer: &'a mut Vec<f32>) -> Result<&'a [f32]>;

    /// Where padding was dropped: how many rows were stored, and which of them these are.
    fn kept_rows(&self) -> Option<(usize, Vec<usize>)> {
        None
    }

    /// The same row without loss. Only a source of [`Dtype::F64`] has more to give than [`Self::read`].
    fn read_f64(&self, row: usize) -> Result<Vec<f64>> {
        Ok(self.read(row, &mut Vec::new())?.iter().map(|&value| f64::from(value)).collect())
    }
}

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
