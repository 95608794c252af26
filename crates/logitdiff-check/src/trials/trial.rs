//! What one scenario gave, when it was sent once.

use std::time::Instant;

use logitdiff_core::internal::{Logprob, PartialRow, gap_between};
use logitdiff_sources::live::{Generation, Refusal, Wire};

use crate::limits::{BROKEN_ROW, PEAK_OVER_ERROR};

#[derive(Default)]
pub struct Trial {
    /// One for each of the scenario's requests.
    pub exchanges: Vec<Exchange>,
    pub errors: Vec<RowError>,
    pub overcounts: Vec<Overcount>,
    /// All that was sent, the plain way too.
    pub script: Vec<Sent>,
    /// The first, if a request got no generation.
    pub refusal: Option<Refusal>,
}

pub struct Exchange {
    pub prompt: Vec<u32>,
    pub generation: Generation,
    pub sent: Instant,
    /// When each piece of the reply came.
    pub arrivals: Vec<Instant>,
    pub has_hung_up: bool,
    pub was_retried: bool,
}

#[derive(Clone, Copy)]
pub struct RowError {
    pub call: usize,
    pub position: usize,
    /// The row's error, or its peak on the same scale if that is larger. It is 0 for identical rows.
    pub size: f32,
    /// Whether its best token is another than the plain way's, and one that only another request has.
    pub is_foreign: bool,
}

/// The server says that it took more tokens from its cache than the prompt shares with any other.
#[derive(Clone, Copy)]
pub struct Overcount {
    pub call: usize,
    pub cached: usize,
    pub shared: usize,
}

#[derive(Clone)]
pub struct Sent {
    pub wire: Wire,
    /// Whether the next request starts before this one has ended.
    pub overlaps_next: bool,
    pub hangs_up: bool,
}

impl Exchange {
    /// Its prompt and its answer.
    pub fn tokens(&self) -> Vec<u32> {
        [&self.prompt[..], &self.generation.tokens].concat()
    }

    /// The position of the row from which the first token was drawn.
    pub fn first_position(&self) -> usize {
        self.prompt.len() - 1
    }
}

impl Trial {
    pub fn largest_error(&self) -> f32 {
        self.errors.iter().map(|row| row.size).fold(0.0, f32::max)
    }

    pub fn error_at(&self, call: usize, position: usize) -> Option<f32> {
        let mut rows = self.errors.iter();
        rows.find(|row| (row.call, row.position) == (call, position))
            .map(|row| row.size)
    }

    /// The errors of the rows that are not identical.
    pub fn differences(&self) -> Vec<f32> {
        let sizes = self.errors.iter().map(|row| row.size);
        sizes.filter(|&size| size > 0.0).collect()
    }

    /// The errors of each request that was compared, in the order of its rows.
    pub fn errors_by_request(&self) -> impl Iterator<Item = Vec<f32>> {
        let requests = self.errors.chunk_by(|one, next| one.call == next.call);
        requests.map(|rows| rows.iter().map(|row| row.size).collect())
    }

    /// The most requests that were between their first token and their last at one time.
    pub fn largest_batch(&self) -> usize {
        let spans: Vec<(&Instant, &Instant)> = self
            .exchanges
            .iter()
            .filter_map(|own| own.arrivals.first().zip(own.arrivals.last()))
            .collect();
        let running_at = |time| {
            spans
                .iter()
                .filter(|&&(first, last)| first <= time && time <= last)
                .count()
        };
        spans.iter().map(|&(first, _)| running_at(first)).max().unwrap_or(0)
    }
}

/// None where there is nothing to compare. `token` was drawn greedily from `row`.
pub fn error_of(row: &PartialRow, token: Option<u32>, plain: &PartialRow) -> Option<f32> {
    let (&(_, best), &(_, last)) = plain.top.first().zip(plain.top.last())?;
    let size = if row.actual.and_then(Logprob::exact).is_some_and(f32::is_nan) {
        BROKEN_ROW
    } else if row.top.is_empty() {
        // A drafted token has no row, but it was accepted as the best one.
        let token = token?;
        let listed = plain.top.iter().find(|&&(own, _)| own == token);
        (best - listed.map_or(last, |&(_, logprob)| logprob)) / PEAK_OVER_ERROR
    } else {
        let gap = gap_between(plain, row)?;
        gap.error.max(gap.peak / PEAK_OVER_ERROR)
    };
    Some(size.min(BROKEN_ROW))
}
