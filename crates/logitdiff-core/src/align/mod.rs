//! Decides which rows of the runs stand for the same thing. Tokens are checked here, before any number.

mod bare;
mod pairing;
mod placement;
mod spelled;
mod states;
mod vocabulary;

use std::borrow::Cow;
use std::ops::Range;

pub use placement::{Cause, Parting, Placed};
pub use states::{StateKind, StateName, StatePair};

use self::placement::Overlap;
use crate::control::Control;
use crate::error::{Error, Result};
use crate::options::Options;
use crate::run::{Basis, Run, Scores, StoredFloor, UNKNOWN_TOKEN};
use crate::wording::{count, listed};

pub struct Alignment<'a> {
    pub reference: Cow<'a, Run>,
    pub candidate: Cow<'a, Run>,
    pub baselines: Vec<Cow<'a, Run>>,
    /// What the poorest of the runs holds. Errors and noise are both measured on it.
    pub basis: Basis,
    /// The token ids that all dense runs share.
    pub width: Option<usize>,
    pub pairs: Vec<Pair>,
    pub states: Vec<StatePair>,
    /// Sequences of the reference that the candidate lacks.
    pub missing: Vec<usize>,
    pub notes: Vec<String>,
}

/// A sequence of the reference and its counterparts.
pub struct Pair {
    pub reference: Placed,
    pub candidate: Placed,
    /// One for each baseline, with the positions where its context is the reference's.
    pub baselines: Vec<Option<(Placed, Overlap)>>,
    /// The positions that both sides score from the same context.
    pub positions: Range<usize>,
    pub tokens: Option<Vec<u32>>,
    pub generated_from: Option<usize>,
    pub parting: Option<Parting>,
    /// False where only the last rows were saved, of a sequence of unknown length.
    pub numbered: bool,
    /// How many positions the candidate could be expected to score.
    pub expected: usize,
}

impl Alignment<'_> {
    /// A golden's own noise floor, unless baselines were given in its place.
    pub fn stored_floor(&self) -> Option<&StoredFloor> {
        self.reference.floor.as_ref().filter(|_| self.baselines.is_empty())
    }

    /// The vocabulary of the first golden among the runs.
    pub fn golden_width(&self) -> Option<usize> {
        let runs = [&self.reference, &self.candidate].into_iter().chain(&self.baselines);
        runs.flat_map(|run| run.sequences.first()).find_map(|sequence| match sequence.scores {
            Scores::Sketched { vocabulary, .. } => Some(vocabulary),
            _ => None,
        })
    }

    /// The vocabulary that probes and sketches are spread over: a golden's own, or else the shared one.
    pub fn probe_width(&self) -> usize {
        self.golden_width().or(self.width).unwrap_or(0)
    }
}

impl Pair {
    pub fn token(&self, index: usize) -> Option<u32> {
        self.tokens.as_ref()?.get(index).copied().filter(|&token| token != UNKNOWN_TOKEN)
    }
}

pub fn align<'a>(
    reference: &'a Run,
    candidate: &'a Run,
    baselines: &'a [Run],
    options: &Options,
    control: Control,
) -> Result<Alignment<'a>> {
    let mut runs: Vec<Cow<Run>> = [reference, candidate].into_iter().chain(baselines).map(Cow::Borrowed).collect();
    let mut notes = Vec::new();
    for run in &runs {
        if run.sequences.iter().all(|sequence| sequence.scores.rows() == 0) {
            return Err(Error::new("it scores no position", "Check the code that wrote it.").in_file(&run.name));
        }
        notes.extend(run.notes.iter().map(|note| format!("{}: {note}", run.name)));
    }
    spelled::reconcile(&mut runs, control.vocabulary, &mut notes)?;
    bare::fit(&mut runs, &mut notes);
    let width = vocabulary::shared_width(&runs, options, &mut notes)?;
    let stored_floor = reference.floor.as_ref().filter(|_| baselines.is_empty());
    let mut basis = stored_floor.map_or(Basis::Dense, |floor| floor.basis);
    for run in &runs {
        basis = basis.min(run.basis()?);
    }

    let baselines = runs.split_off(2);
    let (candidate, reference) = (runs.swap_remove(1), runs.swap_remove(0));
    let (pairs, missing) = pair_up(&reference, &candidate, &baselines, options, &mut notes)?;
    let states = states::pair_states(&reference, &candidate, options, &mut notes)?;
    Ok(Alignment { reference, candidate, baselines, basis, width, pairs, states, missing, notes })
}

fn pair_up(
    reference: &Run,
    candidate: &Run,
    baselines: &[Cow<Run>],
    options: &Options,
    notes: &mut Vec<String>,
) -> Result<(Vec<Pair>, Vec<usize>)> {
    let partners = pairing::partners(reference, candidate)?;
    let baseline_partners =
        baselines.iter().map(|baseline| pairing::partners(reference, baseline)).collect::<Result<Vec<_>>>()?;
    let (mut pairs, mut missing, mut shortened) = (Vec::new(), Vec::new(), Vec::new());
    for (index, partner) in partners.iter().enumerate() {
        let Some(partner) = *partner else {
            missing.push(index);
            continue;
        };
        let [left, right] = placement::place((reference, index), (candidate, partner));
        let overlap = placement::overlap((reference, left), (candidate, right));
        let with_baseline = |(baseline, partners): (&Cow<Run>, &Vec<Option<usize>>)| {
            let placed = placement::place_beside((reference, left), (baseline, partners[index]?));
            Some((placed, placement::overlap((reference, left), (baseline, placed))))
        };
        if overlap.parting.is_none() && overlap.positions.len() + 1 < reference.sequences[index].scores.rows() {
            shortened.push(index);
        }
        let end = overlap.positions.end.min(options.token_size.unwrap_or(usize::MAX));
        let (tokens, generated_from) = placement::shared_tokens((reference, left), (candidate, right));
        // A generation may stop early, and a last token or a tail may be all that was meant to be saved.
        let from_start =
            right.first_row == left.first_row && right.numbered && candidate.sequences[partner].scores.rows() > 1;
        let is_cut_short = from_start && overlap.parting.is_none() && generated_from.is_none();
        let wanted = reference.sequences[index].scores.rows().min(options.token_size.unwrap_or(usize::MAX));
        pairs.push(Pair {
            reference: left,
            candidate: right,
            baselines: baselines.iter().zip(&baseline_partners).map(with_baseline).collect(),
            positions: overlap.positions.start.min(end)..end,
            tokens,
            generated_from,
            parting: overlap.parting.filter(|parting| options.token_size.is_none_or(|size| parting.index < size)),
            numbered: left.numbered || right.numbered,
            expected: if is_cut_short { wanted } else { end - overlap.positions.start.min(end) },
        });
    }

    if partners.iter().enumerate().any(|(index, partner)| partner.is_some_and(|partner| partner != index)) {
        notes.push("The sequences are in another order, and were paired by their tokens.".to_owned());
    }
    if candidate.sequences.len() > pairs.len() {
        let extra = count(candidate.sequences.len() - pairs.len(), "sequence");
        notes.push(format!("The candidate has {extra} that the reference lacks, which could not be checked."));
    }
    if !shortened.is_empty() && options.token_size.is_none() {
        let sequences = listed("sequence", &shortened);
        notes.push(format!("The candidate scores fewer positions than the reference in {sequences}."));
    }
    check_overlap(&pairs, candidate, baselines)?;
    Ok((pairs, missing))
}

fn check_overlap(pairs: &[Pair], candidate: &Run, baselines: &[Cow<Run>]) -> Result<()> {
    let refuse = |run: &Run, parting: Option<(&Pair, &Parting)>| {
        let error = match parting {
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
        Err(error.in_file(&run.name))
    };
    if pairs.iter().all(|pair| pair.positions.is_empty()) {
        return refuse(candidate, pairs.iter().find_map(|pair| Some((pair, pair.parting.as_ref()?))));
    }
    for (index, baseline) in baselines.iter().enumerate() {
        let overlaps = || pairs.iter().filter_map(|pair| Some((pair, &pair.baselines[index].as_ref()?.1)));
        if !overlaps().any(|(pair, overlap)| overlap.positions.clone().any(|t| pair.positions.contains(&t))) {
            return refuse(baseline, overlaps().find_map(|(pair, overlap)| Some((pair, overlap.parting.as_ref()?))));
        }
    }
    Ok(())
}
