//! All that is known of a comparison once its rows have been read.

use std::collections::{BTreeMap, HashMap};

use serde::{Deserialize, Serialize};

use super::figures::ByRole;
use super::fork::Fork;
use super::position::Position;
use super::profile::Profile;
use super::screening::Totals;
use crate::align::{Alignment, Parting, StateName};
use crate::run::{Basis, Run, UNKNOWN_TOKEN};
use logitdiff_files::{Error, Result};

#[derive(Clone, Serialize, Deserialize)]
pub struct Measurements {
    pub setup: Setup,
    pub sequences: Vec<MeasuredSequence>,
    /// Sequences of the reference that the candidate lacks.
    pub missing: Vec<usize>,
    /// The typical error at each token id.
    pub profiles: ByRole<Profile>,
    pub notes: Vec<String>,
    pub spellings: HashMap<u32, Vec<u8>>,
    /// Where the runs hold only the actual tokens' logprobs: sums over all of them, and how many of those are in no
    /// sequence above.
    #[serde(default)]
    pub totals: Option<Totals>,
    #[serde(default)]
    pub left_out: usize,
}

/// What was compared.
#[derive(Clone, Serialize, Deserialize)]
pub struct Setup {
    pub reference: RunInfo,
    pub candidate: RunInfo,
    pub baselines: Vec<RunInfo>,
    /// How much of each row the poorest run holds.
    pub basis: Basis,
    /// How many token ids all runs with whole rows share.
    pub width: Option<usize>,
    /// The size of the vocabulary over which the ranges of a sketch and the fixed ids are spread. The calibration data
    /// stores it under its older name.
    #[serde(rename = "probe_width")]
    pub sketch_width: usize,
    pub states: Vec<StateName>,
    /// Whether the rows are embeddings rather than logits.
    pub holds_vectors: bool,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct RunInfo {
    pub name: String,
    pub basis: Basis,
    pub provenance: BTreeMap<String, String>,
    #[serde(default)]
    pub holds_only_ranks: bool,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct MeasuredSequence {
    /// Its index in the reference.
    pub index: usize,
    pub tokens: Option<Vec<u32>>,
    pub generated_from: Option<usize>,
    /// False where only the last rows were saved, of a sequence of unknown length.
    pub numbered: bool,
    /// How many positions the candidate could be expected to score.
    pub expected: usize,
    pub parting: Option<Parting>,
    /// Where a baseline was given other tokens than the two sides.
    pub baseline_parting: Option<Parting>,
    pub fork: Option<Fork>,
    pub positions: Vec<Position>,
}

impl MeasuredSequence {
    pub fn token(&self, index: usize) -> Option<u32> {
        self.tokens
            .as_ref()?
            .get(index)
            .copied()
            .filter(|&token| token != UNKNOWN_TOKEN)
    }
}

impl Setup {
    pub fn of(alignment: &Alignment) -> Result<Self> {
        Ok(Self {
            reference: RunInfo::of(&alignment.reference)?,
            candidate: RunInfo::of(&alignment.candidate)?,
            baselines: alignment
                .baselines
                .iter()
                .map(|run| RunInfo::of(run))
                .collect::<Result<_>>()?,
            basis: alignment.basis,
            width: alignment.width,
            sketch_width: alignment.sketch_width(),
            states: alignment.states.iter().map(|pair| pair.name.clone()).collect(),
            holds_vectors: alignment.holds_vectors(),
        })
    }

    /// The reference or the candidate, if it holds no scores but only the order of its likeliest tokens.
    pub fn side_with_only_ranks(&self) -> Option<&RunInfo> {
        [&self.reference, &self.candidate]
            .into_iter()
            .find(|run| run.holds_only_ranks)
    }

    /// Of the reference and the candidate, the one that holds less of each row.
    pub fn poorer_side(&self) -> &RunInfo {
        if self.candidate.basis < self.reference.basis {
            &self.candidate
        } else {
            &self.reference
        }
    }
}

impl RunInfo {
    fn of(run: &Run) -> Result<Self> {
        Ok(Self {
            name: run.name.clone(),
            basis: run.basis()?,
            provenance: run.provenance.clone(),
            holds_only_ranks: run.holds_only_ranks(),
        })
    }
}

impl Measurements {
    /// The sums over all logprobs, where only a part of them was measured in full.
    pub fn screened(&self) -> Option<&Totals> {
        self.totals.as_ref().filter(|_| self.left_out > 0)
    }

    /// Appends a later shard, whose sequences are numbered on from this one's.
    pub fn merge(&mut self, mut later: Self) -> Result<()> {
        let kind = |setup: &Setup| (setup.basis, setup.width, setup.baselines.len(), setup.states.clone());
        if kind(&self.setup) != kind(&later.setup) {
            let cause = format!(
                "this shard does not hold the same kind of scores as {}",
                self.setup.candidate.name
            );
            let next_step = "Give shards with one vocabulary, one format and the same layers and baselines.";
            return Err(Error::mismatch(cause, next_step).in_file(&later.setup.candidate.name));
        }
        let offset = self
            .totals
            .as_ref()
            .map_or(self.sequences.len(), |totals| totals.sequences)
            + self.missing.len();
        match self.totals.as_mut().zip(later.totals.as_ref()) {
            Some((totals, later)) => totals.merge(later),
            None => self.totals = None,
        }
        self.left_out += later.left_out;
        for sequence in &mut later.sequences {
            sequence.index += offset;
        }
        self.sequences.append(&mut later.sequences);
        self.missing.extend(later.missing.iter().map(|index| index + offset));
        self.profiles.candidate.merge(&later.profiles.candidate);
        self.profiles.baseline.merge(&later.profiles.baseline);
        later.notes.retain(|note| !self.notes.contains(note));
        self.notes.append(&mut later.notes);
        self.spellings.extend(later.spellings);
        Ok(())
    }

    /// For sending to another process of the same release. It is not a format to keep.
    pub fn to_bytes(&self) -> Result<Vec<u8>> {
        postcard::to_stdvec(self).map_err(transfer_failure)
    }

    pub fn from_bytes(bytes: &[u8]) -> Result<Self> {
        postcard::from_bytes(bytes).map_err(transfer_failure)
    }
}

fn transfer_failure(error: postcard::Error) -> Error {
    Error::new(
        format!("measurements could not be passed on: {error}"),
        "Install one release of logitdiff on all nodes.",
    )
}
