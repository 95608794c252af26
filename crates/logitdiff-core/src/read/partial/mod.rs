//! Runs of logprobs, which file each score under the token that it scored.

pub mod lines;
mod token;
mod top;

use std::collections::BTreeMap;
use std::sync::Arc;

pub use self::token::{Naming, Token, parse_id, spelled_token};
pub use self::top::{Alternative, Listing, Top};
use super::contents::add_note;
use crate::run::{Logprob, PartialRow, Run, Scores, Sequence, Start};

/// What servers send for minus infinity.
pub const FLOOR: f32 = -9999.0;

/// One token with its scores.
#[derive(Debug, Clone, Default)]
pub struct Entry {
    pub token: Token,
    pub logprob: Option<f64>,
    pub top: Top,
}

impl Entry {
    pub fn unscored(token: Token) -> Self {
        Self { token, ..Self::default() }
    }

    pub fn is_scored(&self) -> bool {
        self.logprob.is_some() || !self.top.alternatives.is_empty()
    }
}

/// Whether a logprob only stands for "very small". -100 and -1000 are older stand-ins for minus infinity.
pub fn is_floor(logprob: f32) -> bool {
    logprob <= FLOOR || logprob == -100.0 || logprob == -1000.0
}

/// Adds a sequence to `run`. The scores of entry i become row i - 1, so the first entry's are never used.
pub fn push_sequence(run: &mut Run, entries: &[Entry], naming: Naming, generated_from: Option<usize>) {
    let scored = entries.get(1..).unwrap_or_default();
    let start = scored.iter().position(Entry::is_scored).unwrap_or(0);
    let end = scored.iter().rposition(Entry::is_scored).map_or(0, |last| last + 1);
    let longest = scored.iter().map(|entry| entry.top.alternatives.len()).max().unwrap_or(0);
    let rows: Vec<PartialRow> = scored[start..end].iter().map(|entry| row(run, entry, naming, longest)).collect();
    let tokens = entries.iter().map(|entry| entry.token.number(naming, run)).collect();
    run.sequences.push(Sequence {
        tokens: Some(tokens),
        start: Start::At(start),
        generated_from: generated_from.filter(|&first| first < entries.len()),
        scores: Scores::Partial(Arc::new(rows)),
        states: BTreeMap::new(),
    });
}

fn row(run: &mut Run, entry: &Entry, naming: Naming, longest: usize) -> PartialRow {
    let (usable, is_doubtful) = top::usable(entry, naming, longest);
    if is_doubtful {
        add_note(run, top::LEFT_OUT);
    }
    let top: Vec<(u32, f32)> =
        usable.into_iter().map(|(token, logprob)| (token.number(naming, run), logprob)).collect();
    let actual = entry.logprob.map(|logprob| match (logprob as f32, top.last()) {
        // OpenAI sends the floor for any token outside its top 20, which says no more than that.
        (FLOOR, Some(&(_, lowest))) => Logprob::AtMost(lowest),
        (logprob, _) if is_floor(logprob) => Logprob::AtMost(logprob.max(FLOOR)),
        (logprob, _) => Logprob::Exact(logprob),
    });
    PartialRow { actual, top, step: 0.0 }
}
