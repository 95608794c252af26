//! Errors of hidden states and routers at one position. One row of each is in memory at a time.

use half::bf16;
use serde::{Deserialize, Serialize};

use super::figures::{ByRole, Role};
use super::reader::{Buffers, Reader};
use crate::align::{Pair, Placed, StateKind, StatePair};
use crate::error::Result;
use crate::limits::MOST_CHOSEN_EXPERTS;
use crate::run::Run;
use crate::stats;

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct StateFigures {
    /// For each paired state its error, or NaN. Two bytes each keep deep models small.
    pub errors: Vec<ByRole<bf16>>,
    pub routing: ByRole<Option<Routing>>,
}

#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize)]
pub struct Routing {
    /// In how many layers the token went to other experts than in the reference.
    pub flips: u16,
    /// The earliest. Later ones follow from it, so only this one can be judged by its margin.
    pub first: Option<Flip>,
    pub miscount: Option<Miscount>,
    /// Whether the number of experts is not known, so that any change in the order of the best ones was counted.
    pub by_order: bool,
}

/// The first router that used another number of experts than the reference's.
#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize)]
pub struct Miscount {
    pub state: u16,
    pub wanted: u16,
    pub used: u16,
}

/// A token that went to another expert than in the reference.
#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize)]
pub struct Flip {
    /// The router's index among the paired states.
    pub state: u16,
    pub dropped: u16,
    pub taken: u16,
    /// By how much the reference preferred the dropped expert.
    pub margin: f32,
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
    let baselines = alignment.baselines.iter().zip(&pair.baselines).filter_map(|(run, placed)| {
        let (placed, overlap) = placed.as_ref()?;
        overlap.positions.contains(&position).then_some((run.as_ref(), *placed))
    });
    let mut figures = StateFigures { errors: Vec::with_capacity(alignment.states.len()), ..StateFigures::default() };
    for (index, StatePair { name, in_candidate }) in alignment.states.iter().enumerate() {
        let reference = (alignment.reference.as_ref(), pair.reference);
        let left = read(reference, &name.stored, position, &mut buffers.reference)?.unwrap_or_default();
        let candidate = (Role::Candidate, (alignment.candidate.as_ref(), pair.candidate), in_candidate);
        let mut errors = ByRole { candidate: f32::NAN, baseline: f32::NAN };
        let others =
            [candidate].into_iter().chain(baselines.clone().map(|baseline| (Role::Baseline, baseline, &name.stored)));
        for (order, (role, other, stored)) in others.enumerate() {
            let Some(right) = read(other, stored, position, &mut buffers.candidate)? else { continue };
            if left.len() != right.len() {
                continue;
            }
            let loudest = errors.get_mut(role);
            *loudest = loudest.max(error(name.kind, left, right));
            // Of several baselines, the first one's routing is counted.
            if name.kind == StateKind::Router && order <= 1 {
                let gates = |stored: &str| stored.replacen("routers", "gates", 1);
                let wanted =
                    chosen(reference, &gates(&name.stored), position, left, experts_per_token(reader, reference.0))?;
                let used = chosen(other, &gates(stored), position, right, experts_per_token(reader, other.0))?;
                let routing = figures.routing.get_mut(role).get_or_insert_default();
                match wanted.zip(used) {
                    Some((wanted, used)) => routing.add(index as u16, left, &wanted, &used),
                    None => routing.add_reordering(index as u16, left, right),
                }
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
    let rows = run.sequences[placed.sequence].states.get(name).filter(|rows| row < rows.rows());
    rows.map(|rows| rows.read(row, buffer).map_err(|error| error.in_file(&run.name))).transpose()
}

/// Infinity where only `other` has no number, and NaN where the reference has none.
fn error(kind: StateKind, reference: &[f32], other: &[f32]) -> f32 {
    let pairs = reference.iter().zip(other).map(|(&left, &right)| (left, right)).filter(|(left, _)| left.is_finite());
    let error = match kind {
        StateKind::Router => stats::deviation(pairs.map(|(left, right)| right - left)),
        StateKind::Gates => {
            stats::rms(pairs.filter(|&(left, right)| left != 0.0 && right != 0.0).map(|(left, right)| right - left))
        }
        // Each channel's error counts against its own size or the typical one, whichever is larger, so that a few
        // huge activations neither drown the other channels' errors nor inflate the scale.
        StateKind::Attention | StateKind::Mlp | StateKind::Block => {
            let typical = typical_magnitude(reference).powi(2).max(f32::MIN_POSITIVE);
            stats::mean(pairs.map(|(left, right)| (right - left).powi(2) / (left * left + typical))).map(f32::sqrt)
        }
    };
    error.map_or(f32::NAN, |error| if error.is_nan() { f32::INFINITY } else { error })
}

/// The upper quartile of a sample, which is still above zero for sparse activations.
fn typical_magnitude(values: &[f32]) -> f32 {
    const SAMPLES: usize = 256;
    let sample = values.iter().step_by(values.len().div_ceil(SAMPLES).max(1)).map(|value| value.abs());
    stats::quantile(sample.filter(|&size| size > 0.0 && size.is_finite()), 0.75).unwrap_or(0.0)
}

fn experts_per_token(reader: &Reader, run: &Run) -> Option<usize> {
    let stated = |run: &Run| run.provenance.get("experts_per_token")?.parse().ok();
    let alignment = reader.alignment;
    stated(run).or(reader.options.experts_per_token).or(stated(&alignment.reference)).or(stated(&alignment.candidate))
}

/// The experts that a token went to: those with a gate, or else the router's best.
fn chosen(
    run: (&Run, Placed),
    gates: &str,
    position: usize,
    logits: &[f32],
    count: Option<usize>,
) -> Result<Option<Vec<usize>>> {
    if let Some(gates) = read(run, gates, position, &mut Vec::new())?.filter(|gates| gates.len() == logits.len()) {
        return Ok(Some((0..gates.len()).filter(|&expert| gates[expert] != 0.0).collect()));
    }
    Ok(count.map(|count| best_experts(logits, count)))
}

fn best_experts(logits: &[f32], count: usize) -> Vec<usize> {
    let mut experts: Vec<usize> = (0..logits.len()).collect();
    experts.sort_by(|&a, &b| logits[b].total_cmp(&logits[a]));
    experts.truncate(count);
    experts
}

impl Routing {
    fn add_reordering(&mut self, state: u16, logits: &[f32], other: &[f32]) {
        self.by_order = true;
        let [wanted, used] =
            [logits, other].map(|logits| best_experts(logits, MOST_CHOSEN_EXPERTS.min(logits.len() / 2)));
        if let Some(rank) = wanted.iter().zip(&used).position(|(wanted, used)| wanted != used) {
            self.add(state, logits, &wanted[..=rank], &used[..=rank]);
        }
    }

    fn add(&mut self, state: u16, logits: &[f32], wanted: &[usize], used: &[usize]) {
        if wanted.len() != used.len() {
            self.miscount.get_or_insert(Miscount { state, wanted: wanted.len() as u16, used: used.len() as u16 });
        }
        let by_logit = |a: &&usize, b: &&usize| logits[**a].total_cmp(&logits[**b]);
        let dropped = wanted.iter().filter(|expert| !used.contains(expert)).max_by(by_logit);
        let taken = used.iter().filter(|expert| !wanted.contains(expert)).min_by(by_logit);
        if let Some((&dropped, &taken)) = dropped.zip(taken) {
            self.flips += 1;
            let margin = (logits[dropped] - logits[taken]).abs();
            self.first.get_or_insert(Flip { state, dropped: dropped as u16, taken: taken as u16, margin });
        }
    }
}
