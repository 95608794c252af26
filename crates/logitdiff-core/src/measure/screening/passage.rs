//! A quick look at some consecutive logprobs of one sequence.

use std::borrow::Cow;
use std::ops::Range;

use super::choice::{Levels, PassageSigns};
use super::totals::Totals;
use crate::align::{Alignment, Pair, Placed};
use crate::limits::NEAR_CERTAIN_REST;
use crate::options::Options;
use crate::run::{ActualRows, Logprob, Run, Scores, is_masked, is_number};
use logitdiff_files::Result;

const SIGNS: usize = 10;

pub struct Passage {
    pub pair: usize,
    pub positions: Range<usize>,
    pub totals: Totals,
    candidate: Discrepancy,
    baseline: Discrepancy,
    /// The smallest atol that it would meet at the user's rtol.
    atol_needed: f32,
}

/// How far one run is from the reference, with d the difference of their logprobs.
#[derive(Clone, Copy, Default)]
struct Discrepancy {
    /// The largest |d|.
    largest: f32,
    /// Of log2|d|, over the tokens that are not near certain.
    levels: Levels,
    /// How many values are NaN or the like.
    broken: usize,
    /// The share of the positions that it does not score.
    unscored: f32,
}

impl Passage {
    pub fn read(alignment: &Alignment, index: usize, positions: Range<usize>, options: &Options) -> Result<Self> {
        let pair = &alignment.pairs[index];
        let mut reference = logprobs(&alignment.reference, pair.reference, &positions)?;
        leave_out_skipped(&mut reference, pair, &positions, options);
        let candidate = logprobs(&alignment.candidate, pair.candidate, &positions)?;
        let mut baseline = Discrepancy::default();
        for (run, placed) in alignment.baselines.iter().zip(&pair.baselines) {
            let Some((placed, overlap)) = placed else {
                continue;
            };
            if overlap.positions.start > positions.start {
                continue;
            }
            let shared = positions.start..overlap.positions.end.clamp(positions.start, positions.end);
            let own = Discrepancy::of(&reference, &logprobs(run, *placed, &shared)?);
            // The worst baseline stands for all.
            if own.broken > 0 || own.largest > baseline.largest {
                baseline = own;
            }
        }
        let rtol = options.tolerance().map_or(0.0, |tolerance| tolerance.rtol as f32);
        let (mut totals, atol_needed) = add_up(&reference, &candidate, rtol);
        totals.longest_position = positions.end.saturating_sub(1) as u32;
        let candidate = Discrepancy::of(&reference, &candidate);
        Ok(Self {
            pair: index,
            positions,
            totals,
            candidate,
            baseline,
            atol_needed,
        })
    }

    /// The baseline's worst passages are chosen too, so that the candidate's are held against their like.
    pub fn signs(&self) -> PassageSigns<SIGNS> {
        let (candidate, baseline) = (self.candidate, self.baseline);
        PassageSigns {
            length: self.positions.len(),
            signs: [
                candidate.broken as f32,
                candidate.unscored,
                candidate.largest,
                candidate.levels.worst_window,
                candidate.levels.worst_window - baseline.levels.worst_window,
                candidate.levels.whole - baseline.levels.whole,
                self.atol_needed,
                baseline.broken as f32,
                baseline.largest,
                baseline.levels.worst_window,
            ],
        }
    }
}

/// As [`ActualRows`] stores them.
fn logprobs<'a>(run: &'a Run, placed: Placed, positions: &Range<usize>) -> Result<Cow<'a, [f32]>> {
    let Scores::Partial(rows) = &run.sequences[placed.sequence].scores else {
        return Ok(Cow::default());
    };
    if positions.is_empty() {
        return Ok(Cow::default());
    }
    let wanted = positions.start - placed.first_row..positions.end - placed.first_row;
    if let Some(values) = rows.as_actual() {
        return Ok(values[wanted].into());
    }
    let value = |row| {
        let actual = rows.read(row).map_err(|error| error.in_file(&run.name))?.actual;
        Ok(ActualRows::stored(
            actual.map(|(Logprob::Exact(value) | Logprob::AtMost(value))| value),
        ))
    };
    wanted.map(value).collect()
}

fn leave_out_skipped(reference: &mut Cow<[f32]>, pair: &Pair, positions: &Range<usize>, options: &Options) {
    if !options.skip_first_token && options.ignore_token_ids.is_empty() {
        return;
    }
    for (value, position) in reference.to_mut().iter_mut().zip(positions.clone()) {
        if options.skips(position, pair.numbered, pair.token(position)) {
            *value = ActualRows::stored(None);
        }
    }
}

/// Also returns the atol that is needed.
fn add_up(reference: &[f32], candidate: &[f32], rtol: f32) -> (Totals, f32) {
    let (mut totals, mut atol_needed) = (Totals::default(), 0.0_f32);
    for (&left, &right) in reference.iter().zip(candidate) {
        if ActualRows::is_unscored(left) || ActualRows::is_unscored(right) {
            continue;
        }
        totals.positions += 1;
        if !is_number(left) || !is_number(right) {
            totals.non_finite_positions += usize::from(is_broken(left) || is_broken(right));
            continue;
        }
        totals.add(left, right, f64::INFINITY);
        atol_needed = atol_needed.max((right - left).abs() - rtol * left.abs());
    }
    (totals, atol_needed)
}

fn is_broken(value: f32) -> bool {
    !is_number(value) && !is_masked(value) && !ActualRows::is_unscored(value)
}

impl Discrepancy {
    fn of(reference: &[f32], other: &[f32]) -> Self {
        let (mut own, mut logarithms) = (Self::default(), Vec::with_capacity(reference.len()));
        for (&left, &right) in reference.iter().zip(other) {
            if ActualRows::is_unscored(left) {
                continue;
            }
            own.broken += usize::from(is_broken(left) || is_broken(right));
            own.unscored += f32::from(ActualRows::is_unscored(right));
            // A mask on one side gives a difference as large as it should.
            let size = if (right - left).is_nan() {
                0.0
            } else {
                (right - left).abs().min(f32::MAX)
            };
            own.largest = own.largest.max(size);
            if left.min(right) < -NEAR_CERTAIN_REST && size > 0.0 {
                logarithms.push(rough_log2(size));
            }
        }
        own.unscored /= reference.len().max(1) as f32;
        own.levels = Levels::of(&logarithms);
        own
    }
}

/// To within a tenth, from the bits.
fn rough_log2(value: f32) -> f32 {
    value.to_bits() as f32 / (1 << 23) as f32 - 127.0
}
