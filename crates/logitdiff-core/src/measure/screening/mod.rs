//! Runs of many millions of logprobs. Every token is read once and counted, and the judge is then shown only a part:
//! an even sample, which gives the noise and any fault that is widespread, and the loudest passages, which hold any other.

mod passage;
mod totals;

use std::ops::Range;

pub use totals::Totals;

use self::passage::Passage;
use crate::align::{Alignment, Pair};
use crate::limits::{PASSAGE_LENGTH, SAMPLED_LOGPROBS, WORST_PASSAGES};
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
        let starts = pair.positions.clone().step_by(PASSAGE_LENGTH);
        jobs.extend(starts.map(|start| (index, start..pair.positions.end.min(start + PASSAGE_LENGTH))));
    }
    let passages = map_jobs(jobs, cores(), |(pair, positions)| {
        Passage::read(alignment, pair, positions, options)
    })?;
    let mut totals = Totals {
        sequences: alignment.pairs.len(),
        ..Totals::default()
    };
    passages.iter().for_each(|passage| totals.merge(&passage.totals));

    let mut is_kept = even_sample(&passages);
    for index in loudest(&passages) {
        is_kept[index] = true;
    }
    let mut kept = vec![None; alignment.pairs.len()];
    for index in irregular_pairs(&alignment.pairs, is_kept.iter().all(|&is_kept| is_kept)) {
        kept[index] = Some(Vec::new());
    }
    let has_parting_here = |passage: &Passage| {
        kept[passage.pair].is_some() && passage.positions.end == alignment.pairs[passage.pair].positions.end
    };
    let chosen = passages
        .iter()
        .zip(is_kept)
        .filter(|(passage, is_kept)| *is_kept || has_parting_here(passage));
    for (passage, _) in chosen.collect::<Vec<_>>() {
        kept[passage.pair]
            .get_or_insert_default()
            .push(passage.positions.clone());
    }
    Ok(Some(Screening { totals, kept }))
}

fn is_partial(run: &Run) -> bool {
    run.sequences
        .iter()
        .all(|sequence| matches!(sequence.scores, Scores::Partial(_)))
}

/// All of a small run. The golden ratio spreads the choice evenly, and falls into step with no size of batch.
fn even_sample(passages: &[Passage]) -> Vec<bool> {
    const GOLDEN_RATIO: f64 = 0.618_033_988_749_895;
    let positions: usize = passages.iter().map(|passage| passage.positions.len()).sum();
    let share = SAMPLED_LOGPROBS as f64 / positions as f64;
    (0..passages.len())
        .map(|index| (index as f64 * GOLDEN_RATIO).fract() < share)
        .collect()
}

/// The first few by each sign of trouble.
fn loudest(passages: &[Passage]) -> Vec<usize> {
    let mut loudest = Vec::new();
    for sign in 0..passage::SIGNS {
        let mut ranked: Vec<(f32, usize)> = passages.iter().map(|passage| passage.signs()[sign]).zip(0..).collect();
        if ranked.len() > WORST_PASSAGES {
            ranked.select_nth_unstable_by(WORST_PASSAGES, |a, b| b.0.total_cmp(&a.0).then(a.1.cmp(&b.1)));
        }
        loudest.extend(ranked.iter().take(WORST_PASSAGES).map(|(_, index)| index));
    }
    loudest
}

/// Pairs whose tokens part or whose rows are missing, which no logprob shows. A few of each kind make the point.
fn irregular_pairs(pairs: &[Pair], keeps_all: bool) -> Vec<usize> {
    let kinds: [fn(&Pair) -> bool; 5] = [
        |pair| {
            pair.parting
                .is_some_and(|parting| pair.generated_from.is_none_or(|from| parting.index < from))
        },
        |pair| pair.parting.is_some(),
        |pair| pair.baseline_parting().is_some(),
        |pair| pair.positions.is_empty(),
        |pair| pair.positions.len() + 1 < pair.expected,
    ];
    let most = if keeps_all { usize::MAX } else { WORST_PASSAGES };
    let of_kind = |is_of_kind: fn(&Pair) -> bool| (0..pairs.len()).filter(move |&i| is_of_kind(&pairs[i])).take(most);
    kinds.into_iter().flat_map(of_kind).collect()
}
