//! Decides which rows of the runs stand for the same thing. Tokens are checked here, before any number.
//!
//! Two rows can be compared only if both models had read the same tokens. Runs may hold their sequences in another
//! order, keep only the last rows, or generate different tokens. [`align`] sorts that out in these steps:
//!
//! | file | does |
//! | --- | --- |
//! | `spelled` | gives ids to tokens that a server named only by their text |
//! | `bare` | fits an array that has no tokens or mask to the run beside it |
//! | `vocabulary` | finds the token ids that all runs score, without padding |
//! | `pairing` | finds which sequence of one run is which of another |
//! | `placement` | numbers two sequences' positions alike, and finds the first token at which they part |
//! | `pair` | puts those together: for each sequence, the positions to compare |
//! | `states`, `execution_order` | pair the hidden states by name, and put them in the order of the model |

mod bare;
mod execution_order;
mod pair;
mod pairing;
mod placement;
mod spelled;
mod states;
mod vocabulary;

use std::borrow::Cow;

pub use pair::Pair;
pub use placement::{Cause, Parting, Placed};
pub use states::{StateKind, StateName, StatePair};

use crate::control::Control;
use crate::options::Options;
use crate::run::{Basis, Run, Scores, StoredFloor};
use logitdiff_files::{Error, Result};

pub struct Alignment<'a> {
    pub reference: Cow<'a, Run>,
    pub candidate: Cow<'a, Run>,
    pub baselines: Vec<Cow<'a, Run>>,
    /// What the poorest of the runs holds. Errors and noise are both measured on it.
    pub basis: Basis,
    /// How many token ids all runs with whole rows share.
    pub width: Option<usize>,
    pub pairs: Vec<Pair>,
    pub states: Vec<StatePair>,
    /// Sequences of the reference that the candidate lacks.
    pub missing: Vec<usize>,
    pub notes: Vec<String>,
}

impl Alignment<'_> {
    /// A golden's own noise floor, unless baselines were given in its place.
    pub fn stored_floor(&self) -> Option<&StoredFloor> {
        self.reference.floor.as_ref().filter(|_| self.baselines.is_empty())
    }

    pub fn holds_vectors(&self) -> bool {
        self.reference.holds_vectors() || self.candidate.holds_vectors()
    }

    /// The vocabulary of the first golden among the runs.
    pub fn golden_width(&self) -> Option<usize> {
        let runs = [&self.reference, &self.candidate].into_iter().chain(&self.baselines);
        for run in runs {
            if let Some(sequence) = run.sequences.first()
                && let Scores::Sketched { vocabulary, .. } = sequence.scores
            {
                return Some(vocabulary);
            }
        }
        None
    }

    /// The size of the vocabulary that a sketch's ranges and the fixed ids are spread over: a golden's own, or else the
    /// shared one.
    pub fn sketch_width(&self) -> usize {
        self.golden_width().or(self.width).unwrap_or(0)
    }
}

pub fn align<'a>(
    reference: &'a Run,
    candidate: &'a Run,
    baselines: &'a [Run],
    options: &Options,
    control: Control,
) -> Result<Alignment<'a>> {
    let mut runs: Vec<Cow<Run>> = [reference, candidate]
        .into_iter()
        .chain(baselines)
        .map(Cow::Borrowed)
        .collect();
    let mut notes = Vec::new();
    for run in &runs {
        if run.sequences.iter().all(|sequence| sequence.scores.rows() == 0) {
            return Err(Error::new("it scores no position", "Check the code that wrote it.").in_file(&run.name));
        }
        notes.extend(run.notes.iter().map(|note| format!("{}: {note}", run.name)));
    }
    spelled::reconcile(&mut runs, control.vocabulary, options.spelling, &mut notes)?;
    bare::fit(&mut runs, &mut notes);
    let width = vocabulary::shared_width(&runs, options, &mut notes)?;
    let stored_floor = reference.floor.as_ref().filter(|_| baselines.is_empty());
    let mut basis = stored_floor.map_or(Basis::Dense, |floor| floor.basis);
    for run in &runs {
        basis = basis.min(run.basis()?);
    }

    let baselines = runs.split_off(2);
    let (candidate, reference) = (runs.swap_remove(1), runs.swap_remove(0));
    let (pairs, missing) = pair::pair_up(&reference, &candidate, &baselines, options, &mut notes)?;
    let states = states::pair_states(&reference, &candidate, options, &mut notes)?;
    Ok(Alignment {
        reference,
        candidate,
        baselines,
        basis,
        width,
        pairs,
        states,
        missing,
        notes,
    })
}
