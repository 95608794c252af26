//! Makes entries a sequence of a run.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::entry::Entry;
use super::token::Naming;
use super::top;
use crate::read::joining::add_note;
use crate::run::{ActualRows, FLOOR, Logprob, PartialRow, PartialRows, Run, Scores, Sequence, Start, is_floor};

/// Adds a sequence to `run`. The scores of entry i become row i - 1, so the first entry's are never used.
pub fn push_sequence(run: &mut Run, entries: &[Entry], naming: Naming, generated_from: Option<usize>) {
    let scored = entries.get(1..).unwrap_or_default();
    let start = scored.iter().position(Entry::is_scored).unwrap_or(0);
    let end = scored.iter().rposition(Entry::is_scored).map_or(0, |last| last + 1);
    let longest = scored
        .iter()
        .map(|entry| entry.top.alternatives.len())
        .max()
        .unwrap_or(0);
    let scored = scored[start..end].iter();
    let rows: Arc<dyn PartialRows> = if longest == 0 {
        Arc::new(ActualRows(
            scored
                .map(|entry| ActualRows::stored(entry.logprob.map(|own| own as f32)))
                .collect(),
        ))
    } else {
        Arc::new(scored.map(|entry| row(run, entry, naming, longest)).collect::<Vec<_>>())
    };
    let tokens = entries.iter().map(|entry| entry.token.number(naming, run)).collect();
    run.sequences.push(Sequence {
        tokens: Some(tokens),
        start: Start::At(start),
        generated_from: generated_from.filter(|&first| first < entries.len()),
        scores: Scores::Partial(rows),
        states: BTreeMap::new(),
    });
}

fn row(run: &mut Run, entry: &Entry, naming: Naming, longest: usize) -> PartialRow {
    let (usable, is_doubtful) = top::usable(entry, naming, longest);
    if is_doubtful {
        add_note(run, top::LEFT_OUT);
    }
    let top: Vec<(u32, f32)> = usable
        .into_iter()
        .map(|(token, logprob)| (token.number(naming, run), logprob))
        .collect();
    let actual = entry.logprob.map(|logprob| match (logprob as f32, top.last()) {
        // OpenAI sends the floor for any token outside its top 20, which says no more than that.
        (FLOOR, Some(&(_, lowest))) => Logprob::AtMost(lowest),
        (logprob, _) if is_floor(logprob) => Logprob::AtMost(logprob.max(FLOOR)),
        (logprob, _) => Logprob::Exact(logprob),
    });
    PartialRow { actual, top, step: 0.0 }
}
