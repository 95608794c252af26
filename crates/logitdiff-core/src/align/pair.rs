//! Sets each sequence of the reference beside its counterparts.

use std::borrow::Cow;
use std::collections::HashSet;
use std::ops::Range;

use super::pairing;
use super::placement::{self, Overlap, Parting, Placed};
use crate::options::Options;
use crate::run::{Run, UNKNOWN_TOKEN};
use crate::wording::{count, listed};
use logitdiff_files::{Error, Result};

/// A sequence of the reference and its counterparts.
pub struct Pair {
    pub reference: Placed,
    pub candidate: Placed,
    /// One for each baseline, with the positions where its context is the reference's.
    pub baselines: Vec<Option<(Placed, Overlap)>>,
    /// The positions that both sides score from the same context.
    pub positions: Range<usize>,
    /// As far as either side names them.
    pub tokens: Option<Vec<u32>>,
    /// The position of the first generated token.
    pub generated_from: Option<usize>,
    /// The first token at which the candidate differs from the reference.
    pub parting: Option<Parting>,
    /// False where only the last rows were saved, of a sequence of unknown length.
    pub numbered: bool,
    /// How many positions the candidate should score.
    pub expected: usize,
}

impl Pair {
    /// The first place where a baseline was given another token. Generations may part, and then have done so by chance.
    pub fn baseline_parting(&self) -> Option<Parting> {
        let given_tokens = match self.generated_from {
            Some(position) => position,
            // The two sides part, so any token may have been generated.
            None if self.parting.is_some() => 0,
            None => usize::MAX,
        };
        let mut partings = Vec::new();
        for (_, overlap) in self.baselines.iter().flatten() {
            partings.extend(overlap.parting);
        }
        let first = partings.into_iter().min_by_key(|parting| parting.index)?;
        (first.index < given_tokens.min(self.positions.end)).then_some(first)
    }

    /// The token at this position, if it is known.
    pub fn token(&self, index: usize) -> Option<u32> {
        self.tokens
            .as_ref()?
            .get(index)
            .copied()
            .filter(|&token| token != UNKNOWN_TOKEN)
    }
}

/// The pairs, and the sequences of the reference that the candidate lacks.
pub fn pair_up(
    reference: &Run,
    candidate: &Run,
    baselines: &[Cow<Run>],
    options: &Options,
    notes: &mut Vec<String>,
) -> Result<(Vec<Pair>, Vec<usize>)> {
    let partners = pairing::partners(reference, candidate)?;
    let mut baseline_partners = Vec::new();
    for baseline in baselines {
        baseline_partners.push(pairing::partners(reference, baseline)?);
    }
    let (mut pairs, mut missing) = (Vec::new(), Vec::new());
    for (index, partner) in partners.iter().enumerate() {
        let Some(partner) = *partner else {
            missing.push(index);
            continue;
        };
        let mut pair = pair_of((reference, index), (candidate, partner), options);
        for (baseline, partners) in baselines.iter().zip(&baseline_partners) {
            let placed = partners[index].map(|partner| place_baseline(&pair, reference, (baseline, partner)));
            pair.baselines.push(placed);
        }
        pairs.push(pair);
    }
    notes.extend(remarks(&pairs, reference, candidate, options));
    check_overlap(&pairs, candidate, baselines)?;
    Ok((pairs, missing))
}

fn place_baseline(pair: &Pair, reference: &Run, (baseline, index): (&Run, usize)) -> (Placed, Overlap) {
    let placed = placement::place_beside((reference, pair.reference), (baseline, index));
    let mut overlap = placement::overlap((reference, pair.reference), (baseline, placed));
    if pair.parting.is_none() {
        // The candidate may name tokens that the reference does not.
        overlap.end_at(placement::parting_from(pair.tokens.as_deref(), (baseline, placed)));
    }
    (placed, overlap)
}

fn pair_of((reference, index): (&Run, usize), (candidate, partner): (&Run, usize), options: &Options) -> Pair {
    let [left, right] = placement::place((reference, index), (candidate, partner));
    let overlap = placement::overlap((reference, left), (candidate, right));
    let (tokens, generated_from) = placement::shared_tokens((reference, left), (candidate, right));
    let token_size = options.token_size.unwrap_or(usize::MAX);
    let end = overlap.positions.end.min(token_size);
    let positions = overlap.positions.start.min(end)..end;

    // A tail may be all that was meant to be saved. But a run that has the reference's tokens so far, and then stops
    // where the reference goes on, is cut short. That holds for a generation too.
    let reference_end = (left.first_row + reference.sequences[index].scores.rows()).min(token_size);
    let expected_end = if (right.numbered || generated_from.is_some()) && overlap.parting.is_none() {
        end.max(reference_end)
    } else {
        end
    };
    Pair {
        reference: left,
        candidate: right,
        baselines: Vec::new(),
        expected: expected_end - positions.start,
        positions,
        tokens,
        generated_from,
        parting: overlap.parting.filter(|parting| parting.index < token_size),
        numbered: left.numbered || right.numbered,
    }
}

fn remarks(pairs: &[Pair], reference: &Run, candidate: &Run, options: &Options) -> Vec<String> {
    let mut notes = Vec::new();
    if !pairs.is_sorted_by_key(|pair| pair.candidate.sequence) {
        notes.push("The sequences are in another order, and were paired by their tokens.".to_owned());
    }
    let tokens_of = |sequence: usize| candidate.sequences[sequence].tokens.as_ref();
    let paired: HashSet<_> = pairs.iter().map(|pair| tokens_of(pair.candidate.sequence)).collect();
    let with_paired_tokens = (0..candidate.sequences.len())
        .filter(|&sequence| paired.contains(&tokens_of(sequence)))
        .count();
    if with_paired_tokens > pairs.len() {
        notes.push("The candidate scores a sequence more than once, as a file that was appended to does. The last one was compared.".to_owned());
    }
    if candidate.sequences.len() > with_paired_tokens {
        let extra = count(candidate.sequences.len() - with_paired_tokens, "sequence");
        notes.push(format!(
            "The candidate has {extra} that the reference lacks, which could not be checked."
        ));
    }
    let mut shorter = Vec::new();
    for pair in pairs {
        let reference_rows = reference.sequences[pair.reference.sequence].scores.rows();
        if pair.parting.is_none() && pair.positions.len() + 1 < reference_rows {
            shorter.push(pair.reference.sequence);
        }
    }
    if !shorter.is_empty() && options.token_size.is_none() {
        notes.push(format!(
            "The candidate scores fewer positions than the reference in {}.",
            listed("sequence", &shorter)
        ));
    }
    notes
}

/// Refuses a candidate or a baseline that has no position to compare.
fn check_overlap(pairs: &[Pair], candidate: &Run, baselines: &[Cow<Run>]) -> Result<()> {
    if pairs.iter().all(|pair| pair.positions.is_empty()) {
        let first_parting = pairs.iter().find_map(|pair| Some((pair, pair.parting?)));
        return Err(no_overlap(candidate, first_parting));
    }
    for (index, baseline) in baselines.iter().enumerate() {
        check_baseline_overlap(pairs, index, baseline)?;
    }
    Ok(())
}

fn check_baseline_overlap(pairs: &[Pair], index: usize, baseline: &Run) -> Result<()> {
    let mut first_parting = None;
    for pair in pairs {
        let Some((_, overlap)) = &pair.baselines[index] else {
            continue;
        };
        if overlap.positions.start.max(pair.positions.start) < overlap.positions.end.min(pair.positions.end) {
            return Ok(());
        }
        if let Some(parting) = overlap.parting {
            first_parting.get_or_insert((pair, parting));
        }
    }
    Err(no_overlap(baseline, first_parting))
}

fn no_overlap(run: &Run, first_parting: Option<(&Pair, Parting)>) -> Error {
    let error = match first_parting {
        Some((pair, parting)) => Error::mismatch(
            format!("no row has the reference's context, because {}", parting.describe()),
            "Give both runs the same token ids: `logitdiff record SOURCE --like RUN` does that.",
        )
        .at(format!("sequence {}", pair.reference.sequence)),
        None => Error::mismatch(
            "it scores none of the positions that the reference scores",
            "See what each file holds with `logitdiff inspect FILE`.",
        ),
    };
    error.in_file(&run.name)
}
