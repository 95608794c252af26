//! Visits every aligned position, on all cores.

use std::ops::Range;
use std::sync::Mutex;

use super::figures::ByRole;
use super::fork;
use super::measurements::{MeasuredSequence, Measurements, Setup};
use super::position::{self, Position};
use super::profile::Profile;
use super::reader::{Buffers, Reader};
use super::screening::screen;
use crate::align::{Alignment, Pair};
use crate::control::{Control, Progress};
use crate::memory;
use crate::options::Options;
use crate::parallel::{cores, for_each_job};
use logitdiff_files::{Error, Result};

/// Few enough to share a short run among the cores, and enough for files to be read in stretches.
pub const POSITIONS_A_JOB: usize = 16;

/// What a position takes from here to the report, with room to spare. It is about 730 bytes.
const BYTES_A_POSITION: u64 = 1000;

/// A pair of sequences, and which of its positions are measured.
struct Visit<'a> {
    pair: &'a Pair,
    positions: Vec<Range<usize>>,
}

impl Visit<'_> {
    fn count(&self) -> usize {
        self.positions.iter().map(Range::len).sum()
    }
}

pub fn measure(alignment: Alignment, setup: Setup, options: &Options, control: Control) -> Result<Measurements> {
    let screening = screen(&alignment, options)?;
    let mut visits = Vec::new();
    for (index, pair) in alignment.pairs.iter().enumerate() {
        let positions = match &screening {
            Some(screening) => screening.kept[index].clone(),
            None => Some(vec![pair.positions.clone()]),
        };
        if let Some(positions) = positions {
            visits.push(Visit { pair, positions });
        }
    }
    refuse_too_many(&visits, &alignment)?;

    let reader = Reader::new(&alignment, options);
    let profiles = Mutex::default();
    let positions = measure_positions(&reader, &visits, &profiles, control)?;
    let mut sequences = Vec::new();
    for (visit, positions) in visits.iter().zip(positions) {
        let pair = visit.pair;
        sequences.push(MeasuredSequence {
            index: pair.reference.sequence,
            tokens: pair.tokens.clone(),
            generated_from: pair.generated_from,
            numbered: pair.numbered,
            expected: pair.expected - (pair.positions.len() - visit.count()),
            parting: pair.parting,
            baseline_parting: pair.baseline_parting(),
            fork: fork::measure(&reader, pair)?,
            positions,
        });
    }
    let mut profiles = profiles.into_inner().unwrap_or_default();
    if let Some(floor) = alignment.stored_floor() {
        profiles.baseline = Profile::from_logarithms(&floor.profile);
    }
    let mut spellings = alignment.reference.spellings.clone();
    spellings.extend(alignment.candidate.spellings.clone());
    let all: usize = alignment.pairs.iter().map(|pair| pair.positions.len()).sum();
    let left_out = all - visits.iter().map(Visit::count).sum::<usize>();
    let totals = screening.map(|screening| screening.totals);
    let Alignment { missing, notes, .. } = alignment;
    Ok(Measurements {
        setup,
        sequences,
        profiles,
        spellings,
        missing,
        notes,
        totals,
        left_out,
    })
}

fn refuse_too_many(visits: &[Visit], alignment: &Alignment) -> Result<()> {
    let (count, memory) = (visits.iter().map(Visit::count).sum::<usize>() as u64, memory::bytes());
    let most = memory / BYTES_A_POSITION;
    if count <= most {
        return Ok(());
    }
    let cause = format!(
        "it has {count} positions, and {:.1} GB of memory hold the figures of {most}",
        memory as f64 / 1e9
    );
    let next_step = "Compare it in parts, or keep only the actual tokens' logprobs, which take 4 bytes each.";
    Err(Error::new(cause, next_step).in_file(&alignment.candidate.name))
}

/// For each visit, the positions at which both sides have a value.
fn measure_positions(
    reader: &Reader,
    visits: &[Visit],
    profiles: &Mutex<ByRole<Profile>>,
    control: Control,
) -> Result<Vec<Vec<Position>>> {
    let mut slots: Vec<Vec<Option<Position>>> = visits.iter().map(|visit| vec![None; visit.count()]).collect();
    let progress = Progress::new(control, slots.iter().map(Vec::len).sum());
    let mut jobs = Vec::new();
    for (visit, slots) in visits.iter().zip(&mut slots) {
        let mut free = slots.as_mut_slice();
        for range in &visit.positions {
            let own = free
                .split_off_mut(..range.len())
                .expect("there is a slot for each position");
            let starts = range.clone().step_by(POSITIONS_A_JOB);
            for (start, slots) in starts.zip(own.chunks_mut(POSITIONS_A_JOB)) {
                jobs.push((visit.pair, start, slots));
            }
        }
    }
    for_each_job(jobs, cores(), |buffers: &mut Buffers, (pair, start, slots)| {
        for (index, slot) in (start..).zip(slots.iter_mut()) {
            *slot = position::measure(reader, pair, index, buffers, profiles)?;
        }
        progress.advance(slots.len())
    })?;
    // Unlike `flatten`, this reuses the slots' memory.
    #[allow(clippy::filter_map_identity)]
    Ok(slots
        .into_iter()
        .map(|slots| slots.into_iter().filter_map(|slot| slot).collect())
        .collect())
}
