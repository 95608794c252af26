//! How far do the hidden states and routers at one position lie from the reference's?
//!
//! With d = state − reference, over the state's channels,
//!
//! ```text
//! hidden state:    error = √(mean of d² / (reference² + typical²))       typical = the upper quartile of |reference|
//! router logits:   error = the standard deviation of d
//! gates:           error = the RMS of d, over the experts that both runs chose
//! ```
//!
//! A hidden state has a few huge channels. Holding each channel to its own size or the typical one keeps those from
//! drowning the others. For example, the typical magnitude is 1. A difference of 0.1 counts as 0.071 in a channel of
//! size 1, and as 0.0001 in one of size 1,000.
//!
//! One row of each run is in memory at a time.

use std::borrow::Cow;

use half::bf16;
use serde::{Deserialize, Serialize};

use super::figures::{ByRole, Role};
use super::reader::{Buffers, Reader};
use super::routing::{Choice, Routing};
use crate::align::{Pair, Placed, StateKind, StatePair};
use crate::run::Run;
use crate::stats;
use logitdiff_files::Result;

/// How far from 1 a sum of probabilities in bf16 can be.
const PROBABILITY_SLACK: f32 = 0.01;

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct StateFigures {
    /// For each paired state its error, or NaN. Two bytes each keep deep models small.
    pub errors: Vec<ByRole<bf16>>,
    pub routing: ByRole<Option<Routing>>,
}

pub fn measure(
    reader: &Reader,
    pair: &Pair,
    position: usize,
    buffers: &mut Buffers,
) -> Result<Option<Box<StateFigures>>> {
    let alignment = reader.alignment;
    if alignment.states.is_empty() {
        return Ok(None);
    }
    let baselines = alignment
        .baselines
        .iter()
        .zip(&pair.baselines)
        .filter_map(|(run, placed)| {
            let (placed, overlap) = placed.as_ref()?;
            overlap.positions.contains(&position).then_some((run.as_ref(), *placed))
        });
    let mut figures = StateFigures {
        errors: Vec::with_capacity(alignment.states.len()),
        ..StateFigures::default()
    };
    for (
        index,
        StatePair {
            name,
            in_candidate,
            follows_positions,
        },
    ) in alignment.states.iter().enumerate()
    {
        let reference = (alignment.reference.as_ref(), pair.reference);
        let candidate = (
            Role::Candidate,
            (alignment.candidate.as_ref(), pair.candidate),
            in_candidate,
        );
        let mut errors = ByRole {
            candidate: f32::NAN,
            baseline: f32::NAN,
        };
        let others = [candidate].into_iter().chain(
            baselines
                .clone()
                .map(|baseline| (Role::Baseline, baseline, &name.stored)),
        );
        if !follows_positions {
            // Its one error is filed under the sequence's last position.
            for (role, other, stored) in others.filter(|_| position + 1 == pair.positions.end) {
                let largest = errors.get_mut(role);
                *largest = largest.max(whole_error((reference, &name.stored), (other, stored), buffers)?);
            }
            figures.errors.push(errors.map(bf16::from_f32));
            continue;
        }
        let left = read(reference, &name.stored, position, &mut buffers.reference)?.unwrap_or_default();
        let left = as_compared(name.kind, left);
        for (order, (role, other, stored)) in others.enumerate() {
            let Some(right) = read(other, stored, position, &mut buffers.candidate)? else {
                continue;
            };
            let (left, right) = (&*left, &*as_compared(name.kind, right));
            if left.len() != right.len() {
                continue;
            }
            let largest = errors.get_mut(role);
            *largest = largest.max(error(name.kind, left, right));
            // Of several baselines, the first one's routing is counted.
            if name.kind == StateKind::Router && order <= 1 {
                let wanted = choice(reader, reference, &name.stored, position, left)?;
                let used = choice(reader, other, stored, position, right)?;
                figures
                    .routing
                    .get_mut(role)
                    .get_or_insert_default()
                    .add(index as u16, &wanted, &used);
            }
        }
        figures.errors.push(errors.map(bf16::from_f32));
    }
    Ok(Some(Box::new(figures)))
}

fn read<'a>(
    (run, placed): (&'a Run, Placed),
    name: &str,
    position: usize,
    buffer: &'a mut Vec<f32>,
) -> Result<Option<&'a [f32]>> {
    let row = position - placed.first_row;
    let rows = run.sequences[placed.sequence]
        .states
        .get(name)
        .filter(|rows| row < rows.rows());
    rows.map(|rows| rows.read(row, buffer).map_err(|error| error.in_file(&run.name)))
        .transpose()
}

/// The error of a state that has rows of its own, or NaN if the other run has no such rows.
fn whole_error<'a>(
    reference: ((&'a Run, Placed), &str),
    other: ((&'a Run, Placed), &str),
    buffers: &mut Buffers,
) -> Result<f32> {
    let [left, right] = [reference, other].map(|((run, placed), name)| run.sequences[placed.sequence].states.get(name));
    let Some((left, right)) = left.zip(right) else {
        return Ok(f32::NAN);
    };
    if (left.rows(), left.width()) != (right.rows(), right.width()) {
        return Ok(f32::NAN);
    }
    let mut squares = Vec::new();
    for row in 0..left.rows() {
        let own = left
            .read(row, &mut buffers.reference)
            .map_err(|error| error.in_file(&reference.0.0.name))?;
        let theirs = right
            .read(row, &mut buffers.candidate)
            .map_err(|error| error.in_file(&other.0.0.name))?;
        squares.push(error(StateKind::Named, own, theirs).powi(2));
    }
    Ok(stats::mean(squares.into_iter().filter(|square| !square.is_nan())).map_or(f32::NAN, f32::sqrt))
}

/// Some routers give probabilities. Their logarithms are the logits but for a constant, which a router's error ignores.
fn as_compared(kind: StateKind, row: &[f32]) -> Cow<'_, [f32]> {
    let sums_to_one = || (row.iter().sum::<f32>() - 1.0).abs() < PROBABILITY_SLACK;
    if kind == StateKind::Router && row.iter().all(|&value| value >= 0.0) && sums_to_one() {
        return row.iter().map(|value| value.max(f32::MIN_POSITIVE).ln()).collect();
    }
    row.into()
}

/// Infinity where only `other` has no number, and NaN where the reference has none.
fn error(kind: StateKind, reference: &[f32], other: &[f32]) -> f32 {
    let pairs = reference
        .iter()
        .zip(other)
        .map(|(&left, &right)| (left, right))
        .filter(|(left, _)| left.is_finite());
    let error = match kind {
        StateKind::Router => stats::deviation(pairs.map(|(left, right)| right - left)),
        StateKind::Gates => stats::rms(
            pairs
                .filter(|&(left, right)| left != 0.0 && right != 0.0)
                .map(|(left, right)| right - left),
        ),
        // Each channel's error counts against its own size or the typical one, whichever is larger, so that a few
        // huge activations neither drown the other channels' errors nor inflate the scale.
        _ => {
            let typical = typical_magnitude(reference).powi(2).max(f32::MIN_POSITIVE);
            stats::mean(pairs.map(|(left, right)| (right - left).powi(2) / (left * left + typical))).map(f32::sqrt)
        }
    };
    error.map_or(f32::NAN, |error| if error.is_nan() { f32::INFINITY } else { error })
}

/// The upper quartile of a sample, which is still above zero for sparse activations.
fn typical_magnitude(values: &[f32]) -> f32 {
    const SAMPLES: usize = 256;
    let sample = values
        .iter()
        .step_by(values.len().div_ceil(SAMPLES).max(1))
        .map(|value| value.abs());
    stats::quantile(sample.filter(|&size| size > 0.0 && size.is_finite()), 0.75).unwrap_or(0.0)
}

fn experts_per_token(reader: &Reader, run: &Run) -> Option<usize> {
    let stated = |run: &Run| run.provenance.get("experts_per_token")?.parse().ok();
    let alignment = reader.alignment;
    stated(run)
        .or(reader.options.experts_per_token)
        .or(stated(&alignment.reference))
        .or(stated(&alignment.candidate))
}

/// What the router called `name` did with the token at `position`.
fn choice<'a>(
    reader: &Reader,
    run: (&Run, Placed),
    name: &str,
    position: usize,
    logits: &'a [f32],
) -> Result<Choice<'a>> {
    let mut buffer = Vec::new();
    let gates = read(run, &name.replacen("routers", "gates", 1), position, &mut buffer)?;
    Ok(Choice::new(logits, gates, experts_per_token(reader, run.0)))
}
