//! Visits every aligned position, on all cores.

use std::sync::Mutex;

use super::figures::ByRole;
use super::fork;
use super::measurements::{MeasuredSequence, Measurements, Setup};
use super::position::{self, Position};
use super::profile::Profile;
use super::reader::{Buffers, Reader};
use crate::align::Alignment;
use crate::control::{Control, Progress};
use crate::error::Result;
use crate::options::Options;
use crate::parallel::{cores, for_each_job};

/// Few enough to share a short run among the cores, and enough for files to be read in stretches.
pub const POSITIONS_A_JOB: usize = 16;

pub fn measure(alignment: Alignment, setup: Setup, options: &Options, control: Control) -> Result<Measurements> {
    let reader = Reader::new(&alignment, options);
    let profiles = Mutex::default();
    let positions = measure_positions(&reader, &profiles, control)?;

    let mut sequences = Vec::new();
    for (pair, positions) in alignment.pairs.iter().zip(positions) {
        sequences.push(MeasuredSequence {
            index: pair.reference.sequence,
            tokens: pair.tokens.clone(),
            generated_from: pair.generated_from,
            numbered: pair.numbered,
            expected: pair.expected,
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
    Ok(Measurements { setup, sequences, profiles, spellings, missing: alignment.missing, notes: alignment.notes })
}

/// For each pair of sequences, the positions at which both sides have a value.
fn measure_positions(
    reader: &Reader,
    profiles: &Mutex<ByRole<Profile>>,
    control: Control,
) -> Result<Vec<Vec<Position>>> {
    let pairs = &reader.alignment.pairs;
    let mut slots: Vec<Vec<Option<Position>>> = pairs.iter().map(|pair| vec![None; pair.positions.len()]).collect();
    let progress = Progress::new(control, slots.iter().map(Vec::len).sum());
    let mut jobs = Vec::new();
    for (pair, slots) in pairs.iter().zip(&mut slots) {
        let starts = pair.positions.clone().step_by(POSITIONS_A_JOB);
        jobs.extend(starts.zip(slots.chunks_mut(POSITIONS_A_JOB)).map(|(start, slots)| (pair, start, slots)));
    }
    for_each_job(jobs, cores(), |buffers: &mut Buffers, (pair, start, slots)| {
        for (index, slot) in (start..).zip(slots.iter_mut()) {
            *slot = position::measure(reader, pair, index, buffers, profiles)?;
        }
        progress.advance(slots.len())
    })?;
    // Unlike `flatten`, this reuses the slots' memory.
    #[allow(clippy::filter_map_identity)]
    Ok(slots.into_iter().map(|slots| slots.into_iter().filter_map(|slot| slot).collect()).collect())
}
