//! Runs of many millions of logprobs. Every token is read once and counted, and the judge is then shown only a part.
//!
//! `passage` takes a quick look at some consecutive logprobs, `totals` adds them up for the report, and `choice` picks
//! the passages for the judge. This file adds the sequences whose fault no logprob shows.

mod choice;
mod passage;
mod totals;

use std::ops::Range;

pub use choice::{Levels, PassageSigns, choose_passages, cut_into_passages};
pub use totals::Totals;

use self::passage::Passage;
use crate::align::{Alignment, Pair};
use crate::limits::{SAMPLED_LOGPROBS, WORST_PASSAGES};
use crate::options::Options;
use crate::parallel::{cores, map_jobs};
use crate::run::{Basis, Run, Scores};
use logitdiff_files::Result;

pub struct Screening {
    pub totals: Totals,
    /// For each pair of sequences, the positions to measure in full. None leaves the pair out.
    pub kept: Vec<Option<Vec<Range<usize>>>>,
}

/// None for runs that hold more than the actual tokens' logprobs.
pub fn screen(alignment: &Alignment, options: &Options) -> Result<Option<Screening>> {
    let mut runs = [&alignment.reference, &alignment.candidate]
        .into_iter()
        .chain(&alignment.baselines);
    if alignment.basis != Basis::ActualToken || !runs.all(|run| is_partial(run)) {
        return Ok(None);
    }
    let mut jobs = Vec::new();
    for (index, pair) in alignment.pairs.iter().enumerate() {
        for positions in cut_into_passages(pair.positions.clone()) {
            jobs.push((index, positions));
        }
    }
    let passages = map_jobs(jobs, cores(), |(pair, positions)| {
        Passage::read(alignment, pair, positions, options)
    })?;
    let mut totals = Totals {
        sequences: alignment.pairs.len(),
        ..Totals::default()
    };
    let mut signs = Vec::new();
    for passage in &passages {
        totals.merge(&passage.totals);
        signs.push(passage.signs());
    }

    let is_chosen = choose_passages(&signs, SAMPLED_LOGPROBS);
    let is_irregular = irregular_pairs(&alignment.pairs, !is_chosen.contains(&false));
    let mut kept = Vec::new();
    for &is_irregular in &is_irregular {
        kept.push(is_irregular.then(Vec::new));
    }
    for (passage, is_chosen) in passages.iter().zip(is_chosen) {
        // Tokens part, and rows run out, at the end of a pair's positions.
        let is_last = passage.positions.end == alignment.pairs[passage.pair].positions.end;
        if is_chosen || (is_irregular[passage.pair] && is_last) {
            kept[passage.pair]
                .get_or_insert_default()
                .push(passage.positions.clone());
        }
    }
    Ok(Some(Screening { totals, kept }))
}

fn is_partial(run: &Run) -> bool {
    run.sequences
        .iter()
        .all(|sequence| matches!(sequence.scores, Scores::Partial(_)))
}

const IRREGULARITIES: usize = 5;

/// For each pair, whether to keep it because its tokens part or its rows are missing. Unless the whole run is kept, a
/// few of each kind make the point.
fn irregular_pairs(pairs: &[Pair], keeps_all: bool) -> Vec<bool> {
    let mut seen = [0; IRREGULARITIES];
    let mut is_kept = vec![false; pairs.len()];
    for (index, pair) in pairs.iter().enumerate() {
        for (kind, applies) in irregularities(pair).into_iter().enumerate() {
            if applies && (keeps_all || seen[kind] < WORST_PASSAGES) {
                seen[kind] += 1;
                is_kept[index] = true;
            }
        }
    }
    is_kept
}

fn irregularities(pair: &Pair) -> [bool; IRREGULARITIES] {
    let parts_in_prompt = match (pair.parting, pair.generated_from) {
        (Some(parting), Some(generated_from)) => parting.index < generated_from,
        (parting, _) => parting.is_some(),
    };
    let lacks_rows = pair.positions.len() + 1 < pair.expected;
    [
        parts_in_prompt,
        pair.parting.is_some(),
        pair.baseline_parting().is_some(),
        pair.positions.is_empty(),
        lacks_rows,
    ]
}
