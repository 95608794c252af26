//! A quick look at some consecutive logprobs of one sequence.

use std::borrow::Cow;
use std::ops::Range;

use super::totals::Totals;
use crate::align::{Alignment, Pair, Placed};
use crate::limits::{NEAR_CERTAIN_REST, SCREENED_WINDOW};
use crate::measure::kernel::SMALLEST_DIVISOR;
use crate::options::Options;
use crate::run::{ActualRows, Logprob, Run, Scores, is_masked, is_number};
use logitdiff_files::Result;

pub const SIGNS: usize = 10;

pub struct Passage {
    pub pair: usize,
    pub positions: Range<usize>,
    pub totals: Totals,
    candidate: Loudness,
    baseline: Loudness,
    /// The smallest atol that it would meet at the user's rtol.
    atol_needed: f32,
}

/// How far one run is from the reference. Levels are means of log2|d| over the tokens that are not near certain.
#[derive(Clone, Copy, Default)]
struct Loudness {
    largest: f32,
    level: f32,
    loudest_window: f32,
    /// Values that are NaN or the like, and the share of all that is not there.
    broken: usize,
    unscored: f32,
}

impl Passage {
    pub fn read(alignment: &Alignment, index: usize, positions: Range<usize>, options: &Options) -> Result<Self> {
        let pair = &alignment.pairs[index];
        let mut reference = logprobs(&alignment.reference, pair.reference, &positions)?;
        leave_out_skipped(&mut reference, pair, &positions, options);
        let candidate = logprobs(&alignment.candidate, pair.candidate, &positions)?;
        let mut baseline = Loudness::default();
        for (run, placed) in alignment.baselines.iter().zip(&pair.baselines) {
            if let Some((placed, overlap)) = placed
                .as_ref()
                .filter(|(_, own)| own.positions.start <= positions.start)
            {
                let shared = positions.start..overlap.positions.end.clamp(positions.start, positions.end);
                let own = Loudness::of(&reference, &logprobs(run, *placed, &shared)?);
                baseline = if own.broken > 0 || own.largest > baseline.largest {
                    own
                } else {
                    baseline
                };
            }
        }
        let rtol = options.tolerance().map_or(0.0, |tolerance| tolerance.rtol as f32);
        let (mut totals, atol_needed) = add_up(&reference, &candidate, rtol);
        totals.longest_position = positions.end.saturating_sub(1) as u32;
        let candidate = Loudness::of(&reference, &candidate);
        Ok(Self {
            pair: index,
            positions,
            totals,
            candidate,
            baseline,
            atol_needed,
        })
    }

    /// Each is larger where a kind of fault is likelier. The baseline's loudest passages count too, so that the
    /// candidate's are held against their like.
    pub fn signs(&self) -> [f32; SIGNS] {
        let (candidate, baseline) = (self.candidate, self.baseline);
        [
            candidate.broken as f32,
            candidate.unscored,
            candidate.largest,
            candidate.loudest_window,
            candidate.loudest_window - baseline.loudest_window,
            candidate.level - baseline.level,
            self.atol_needed,
            baseline.broken as f32,
            baseline.largest,
            baseline.loudest_window,
        ]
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
        let difference = f64::from(right - left);
        let (size, growth) = (difference.abs(), exp_m1(difference));
        totals.scored += 1;
        totals.reference += f64::from(left);
        totals.difference += difference;
        totals.abs_difference += size;
        totals.k3 += growth - difference;
        totals.exp_abs += if difference < 0.0 {
            1.0 / (1.0 + growth)
        } else {
            1.0 + growth
        };
        totals.max_abs = totals.max_abs.max(size as f32);
        totals.max_rel = totals.max_rel.max(size as f32 / left.abs().max(SMALLEST_DIVISOR));
        atol_needed = atol_needed.max(size as f32 - rtol * left.abs());
    }
    (totals, atol_needed)
}

/// Most differences are so small that six terms of the series have all of an f32's digits, in a fraction of the time.
fn exp_m1(x: f64) -> f64 {
    if x.abs() > 0.125 {
        return x.exp_m1();
    }
    x * (1.0 + x * (1.0 / 2.0 + x * (1.0 / 6.0 + x * (1.0 / 24.0 + x * (1.0 / 120.0 + x / 720.0)))))
}

fn is_broken(value: f32) -> bool {
    !is_number(value) && !is_masked(value) && !ActualRows::is_unscored(value)
}

impl Loudness {
    fn of(reference: &[f32], other: &[f32]) -> Self {
        let (mut own, mut logarithms) = (Self::default(), Vec::with_capacity(reference.len()));
        for (&left, &right) in reference
            .iter()
            .zip(other)
            .filter(|(left, _)| !ActualRows::is_unscored(**left))
        {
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
        let mean = |values: &[f32]| values.iter().sum::<f32>() / values.len() as f32;
        let windows = logarithms
            .windows(SCREENED_WINDOW.min(logarithms.len()).max(1))
            .step_by(SCREENED_WINDOW / 2);
        own.loudest_window = windows.map(mean).fold(f32::MIN_EXP as f32, f32::max);
        own.level = if logarithms.is_empty() {
            own.loudest_window
        } else {
            mean(&logarithms)
        };
        own
    }
}

/// To within a tenth, from the bits.
fn rough_log2(value: f32) -> f32 {
    value.to_bits() as f32 / (1 << 23) as f32 - 127.0
}
