//! Reads the aligned rows once, and keeps a few figures for each position. Nothing later looks at a run again, so
//! the measurements of separate shards merge into those of the whole.

mod entries;
mod fork;
mod gap;
mod grid;
pub mod kernel;
mod position;
mod profile;
mod reader;
mod row;
mod rule_figures;
mod sketched;
mod states;

use std::collections::{BTreeMap, HashMap};
use std::sync::Mutex;

use serde::{Deserialize, Serialize};

pub use self::entries::View;
pub use self::fork::{Choice, Fork};
pub use self::gap::{Fault, Gap, Terms};
pub use self::position::{Agreement, Position, Side, loudest};
pub use self::profile::Profile;
pub use self::reader::{Buffers, Reader};
pub use self::row::{PROBES, Request, Row, probe_ids};
pub use self::states::{Flip, Routing};
use crate::align::{Alignment, Pair, Parting, StateName, align};
use crate::control::{Control, Progress, for_each_job};
use crate::run::{Basis, Run, UNKNOWN_TOKEN};
use crate::{Error, Options, Result};

/// Few enough to share a short run among the cores, and enough for files to be read in stretches.
pub const POSITIONS_A_JOB: usize = 16;

#[derive(Clone, Serialize, Deserialize)]
pub struct Measurements {
    pub(crate) setup: Setup,
    pub(crate) sequences: Vec<MeasuredSequence>,
    /// Sequences of the reference that the candidate lacks.
    pub(crate) missing: Vec<usize>,
    /// The candidate's error over the vocabulary, and the baseline's.
    pub(crate) profiles: [Profile; 2],
    pub(crate) notes: Vec<String>,
    pub(crate) spellings: HashMap<u32, Vec<u8>>,
}

/// What was compared.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Setup {
    pub reference: RunInfo,
    pub candidate: RunInfo,
    pub baselines: Vec<RunInfo>,
    pub basis: Basis,
    pub width: Option<usize>,
    /// The vocabulary that probes and sketches are spread over.
    pub probe_width: usize,
    pub states: Vec<StateName>,
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct RunInfo {
    pub name: String,
    pub basis: Basis,
    pub provenance: BTreeMap<String, String>,
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct MeasuredSequence {
    /// In the reference.
    pub index: usize,
    pub tokens: Option<Vec<u32>>,
    pub generated_from: Option<usize>,
    pub numbered: bool,
    /// How many positions the candidate could be expected to score.
    pub expected: usize,
    pub parting: Option<Parting>,
    pub fork: Option<Fork>,
    pub positions: Vec<Position>,
}

impl MeasuredSequence {
    pub fn token(&self, index: usize) -> Option<u32> {
        self.tokens.as_ref()?.get(index).copied().filter(|&token| token != UNKNOWN_TOKEN)
    }
}

pub fn measure(
    reference: &Run,
    candidate: &Run,
    baselines: &[Run],
    options: &Options,
    control: Control,
) -> Result<Measurements> {
    options.validate()?;
    let alignment = align(reference, candidate, baselines, options, control)?;
    let profiles = Mutex::default();
    let reader = Reader::new(&alignment, options, &profiles);
    let info =
        |run: &Run| Ok(RunInfo { name: run.name.clone(), basis: run.basis()?, provenance: run.provenance.clone() });
    let setup = Setup {
        reference: info(&alignment.reference)?,
        candidate: info(&alignment.candidate)?,
        baselines: alignment.baselines.iter().map(|run| info(run)).collect::<Result<_>>()?,
        basis: alignment.basis,
        width: alignment.width,
        probe_width: reader.probe_width,
        states: alignment.states.iter().map(|pair| pair.name.clone()).collect(),
    };
    crate::judge::refuse_uncheckable_rules(&setup, options)?;

    let positions = measure_positions(&alignment, &reader, control)?;
    let sequence = |(pair, positions): (&Pair, Vec<Position>)| {
        Ok(MeasuredSequence {
            index: pair.reference.sequence,
            tokens: pair.tokens.clone(),
            generated_from: pair.generated_from,
            numbered: pair.numbered,
            expected: pair.expected,
            parting: pair.parting,
            fork: fork::measure(&reader, pair)?,
            positions,
        })
    };
    let mut measurements = Measurements {
        setup,
        sequences: alignment.pairs.iter().zip(positions).map(sequence).collect::<Result<_>>()?,
        profiles: profiles.into_inner().unwrap_or_default(),
        spellings: [&alignment.reference, &alignment.candidate].iter().flat_map(|run| run.spellings.clone()).collect(),
        missing: alignment.missing,
        notes: alignment.notes,
    };
    if let Some(floor) = reference.floor.as_ref().filter(|_| baselines.is_empty()) {
        measurements.profiles[1] = Profile::from_logarithms(&floor.profile);
    }
    Ok(measurements)
}

fn measure_positions(alignment: &Alignment, reader: &Reader, control: Control) -> Result<Vec<Vec<Position>>> {
    let mut slots: Vec<Vec<Option<Position>>> =
        alignment.pairs.iter().map(|pair| vec![None; pair.positions.len()]).collect();
    let progress = Progress::new(control, slots.iter().map(Vec::len).sum());
    let jobs = alignment.pairs.iter().zip(&mut slots).flat_map(|(pair, slots)| {
        let starts = pair.positions.clone().step_by(POSITIONS_A_JOB);
        starts.zip(slots.chunks_mut(POSITIONS_A_JOB)).map(move |(start, slots)| (pair, start, slots))
    });
    for_each_job(jobs.collect(), |buffers: &mut Buffers, (pair, start, slots)| {
        for (position, slot) in (start..).zip(slots.iter_mut()) {
            *slot = position::measure(reader, pair, position, buffers)?;
        }
        progress.advance(slots.len())
    })?;
    // Unlike `flatten`, this reuses the slots' memory.
    #[allow(clippy::filter_map_identity)]
    Ok(slots.into_iter().map(|slots| slots.into_iter().filter_map(|slot| slot).collect()).collect())
}

impl Measurements {
    /// Appends a later shard, whose sequences are numbered on from this one's.
    pub fn merge(&mut self, mut later: Self) -> Result<()> {
        let kind = |setup: &Setup| (setup.basis, setup.width, setup.baselines.len(), setup.states.clone());
        if kind(&self.setup) != kind(&later.setup) {
            let cause = format!("this shard does not hold the same kind of scores as {}", self.setup.candidate.name);
            let next_step = "Give shards with one vocabulary, one format and the same layers and baselines.";
            return Err(Error::new(cause, next_step).in_file(&later.setup.candidate.name));
        }
        let offset = self.sequences.len() + self.missing.len();
        later.sequences.iter_mut().for_each(|sequence| sequence.index += offset);
        self.sequences.append(&mut later.sequences);
        self.missing.extend(later.missing.iter().map(|index| index + offset));
        self.profiles.iter_mut().zip(&later.profiles).for_each(|(profile, later)| profile.merge(later));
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
