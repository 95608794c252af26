//! The figures that are kept for one position.

use std::sync::Mutex;

use serde::{Deserialize, Serialize};

use super::entries::View;
use super::figures::{ByRole, Fault, Gap, Role};
use super::gap::{self, Noise, Terms};
use super::grid::{spaced_as, stored_precision};
use super::kernel::{Entry, TOP, Wanted};
use super::profile::{Profile, is_profiled};
use super::reader::{Buffers, Counterpart, Reader};
use super::row::{Row, fixed_ids};
use super::rule_figures::{self, RuleFigures};
use super::states::{self, StateFigures};
use super::stored;
use crate::align::Pair;
use crate::precision::Precision;
use crate::run::golden::FIXED_IDS;
use crate::run::{Basis, is_number};
use crate::stats;
use logitdiff_files::Result;

/// How many of each side's top tokens are kept.
const KEPT: usize = 5;

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Position {
    /// Its position in the sequence.
    pub index: u32,
    /// The candidate's distance from the reference.
    pub gap: Gap,
    /// The same for the baseline, or of several for the one with the largest error.
    pub noise: Option<Gap>,
    /// Whether a baseline has NaN or the like here, and the reference has not.
    pub baseline_is_broken: bool,
    pub identical: bool,
    pub fault: Option<Box<Fault>>,
    pub reference: RowFigures,
    pub candidate: RowFigures,
    /// The candidate's stored values for the reference's top tokens, or NaN.
    pub at_reference_top: [f32; KEPT],
    pub agreement: Agreement,
    /// The reference's standard deviation over the values that the error was taken from, and their number.
    pub spread: f32,
    pub entries: u32,
    /// Facts of the reference's row, where all of it is known.
    pub shape: Option<Shape>,
    /// The reference's probability on the tokens that KL was taken from, and on ids past the shared vocabulary.
    pub kl_coverage: f32,
    pub cut_mass: f32,
    /// The candidate's probability on ids past the shared vocabulary.
    pub extra_mass: f32,
    /// The candidate's distance from the baseline, as a share of its distance from the reference.
    pub from_baseline: Option<f32>,
    /// Between the two rows, where they are embeddings.
    pub cosine: Option<f32>,
    pub rule_figures: Option<Box<RuleFigures>>,
    pub states: Option<Box<StateFigures>>,
}

/// What is kept of one run's row.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct RowFigures {
    /// The first `kept` of them are its top tokens.
    pub entries: [Entry; KEPT],
    pub kept: u8,
    /// A stored value minus this is its logprob.
    pub log_sum: f32,
    /// Whether the stored values are logprobs already.
    pub normalised: bool,
    /// The 16-bit type that can hold all of the top values.
    pub stored_precision: Option<Precision>,
    /// The precision that the gaps between the top values show, which logprobs keep from their logits.
    pub spaced_as: Option<Precision>,
    pub entropy: Option<f32>,
    /// The actual token's logprob.
    pub actual: Option<f32>,
    /// The stored values at a few fixed ids across the vocabulary, or NaN. They are a sample of ordinary tokens.
    pub at_fixed_ids: [f32; FIXED_IDS],
}

/// Facts of a whole row's values.
#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize)]
pub struct Shape {
    /// Their standard deviation.
    pub spread: f32,
    /// The power of two that the logits' rounding step is proportional to.
    pub binade: f32,
    pub largest_magnitude: f32,
    pub varentropy: f32,
}

/// One token's values as stored.
#[derive(Debug, Clone, Copy)]
pub struct KeptValue {
    pub id: u32,
    pub reference: f32,
    pub candidate: f32,
}

impl KeptValue {
    fn new(id: u32, reference: f32, candidate: f32) -> Option<Self> {
        (is_number(reference) && is_number(candidate)).then_some(Self {
            id,
            reference,
            candidate,
        })
    }

    pub fn difference(self) -> f32 {
        self.candidate - self.reference
    }
}

/// Of the two sides' `depth` likeliest tokens, how many they share, and how many stand in the same rank.
#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize)]
pub struct Agreement {
    pub depth: u8,
    pub shared: u8,
    pub same_rank: u8,
}

impl Agreement {
    pub fn overlap(self) -> f32 {
        f32::from(self.shared) / f32::from(self.depth)
    }

    pub fn jaccard(self) -> f32 {
        f32::from(self.shared) / f32::from(2 * self.depth - self.shared)
    }

    pub fn rank_agreement(self) -> f32 {
        f32::from(self.same_rank) / f32::from(self.depth)
    }
}

impl RowFigures {
    fn of(row: &Row, has_actual: bool, sketch_width: usize) -> Self {
        let top = &row.summary.top;
        Self {
            entries: std::array::from_fn(|rank| top.get(rank).copied().unwrap_or_default()),
            kept: top.len().min(KEPT) as u8,
            log_sum: row.summary.log_sum as f32,
            normalised: row.is_normalised(),
            stored_precision: stored_precision(&row.summary),
            spaced_as: spaced_as(row),
            entropy: (!row.is_partial()).then_some(row.summary.entropy),
            actual: row.logprob(row.actual()).filter(|_| has_actual),
            at_fixed_ids: row.at_fixed_ids(sketch_width),
        }
    }

    /// Best first, with values as stored.
    pub fn top(&self) -> &[Entry] {
        &self.entries[..self.kept.into()]
    }

    /// How far the best token leads the second.
    pub fn margin(&self) -> Option<f32> {
        self.top().get(1).map(|second| self.entries[0].value - second.value)
    }
}

impl Position {
    pub fn top_agrees(&self) -> Option<bool> {
        Some(self.reference.top().first()?.id == self.candidate.top().first()?.id)
    }

    pub fn gap_of(&self, role: Role) -> Option<&Gap> {
        match role {
            Role::Candidate => Some(&self.gap),
            Role::Baseline => self.noise.as_ref(),
        }
    }

    /// The candidate's and the baseline's error in the paired state with this index. Each is NaN if it was not
    /// compared.
    pub fn state_errors(&self, state: usize) -> Option<ByRole<f32>> {
        Some(self.states.as_ref()?.errors.get(state)?.map(f32::from))
    }

    /// Where one token's logprob is all that was compared, the lower of the two sides'.
    pub fn lone_logprob(&self, basis: Basis) -> Option<f32> {
        if basis >= Basis::Sketch || self.entries > 1 {
            return None;
        }
        let logprob = |side: &RowFigures| side.actual.or(side.top().first().map(|best| best.value - side.log_sum));
        Some(logprob(&self.reference)?.min(logprob(&self.candidate)?))
    }

    /// Whether the row would look the same whatever the model had computed: all its values are equal, or its one token
    /// is certain.
    pub fn is_blank(&self, basis: Basis) -> bool {
        (self.entries > 1 && self.spread == 0.0 && self.gap.error == 0.0) || self.lone_logprob(basis) == Some(0.0)
    }

    /// The candidate's logprob of the actual token minus the reference's.
    pub fn actual_difference(&self) -> Option<f32> {
        Some(self.candidate.actual? - self.reference.actual?)
    }

    /// Both sides' values for the reference's top tokens, where both are numbers.
    pub fn top_values(&self) -> impl Iterator<Item = KeptValue> + Clone {
        let values = self.reference.top().iter().zip(self.at_reference_top);
        values.filter_map(|(entry, candidate)| KeptValue::new(entry.id, entry.value, candidate))
    }

    /// The same for the fixed ids of a vocabulary of `width` ids.
    pub fn fixed_id_values(&self, width: usize) -> impl Iterator<Item = KeptValue> + Clone {
        let values = self.reference.at_fixed_ids.into_iter().zip(self.candidate.at_fixed_ids);
        fixed_ids(width)
            .into_iter()
            .zip(values)
            .filter_map(|(id, (left, right))| KeptValue::new(id, left, right))
    }
}

pub fn measure(
    reader: &Reader,
    pair: &Pair,
    index: usize,
    buffers: &mut Buffers,
    profiles: &Mutex<ByRole<Profile>>,
) -> Result<Option<Position>> {
    let Some(mut position) = measure_scores(reader, pair, index, buffers, profiles)? else {
        return Ok(None);
    };
    position.states = states::measure(reader, pair, index, buffers)?;
    Ok(Some(position))
}

fn measure_scores(
    reader: &Reader,
    pair: &Pair,
    index: usize,
    buffers: &mut Buffers,
    profiles: &Mutex<ByRole<Profile>>,
) -> Result<Option<Position>> {
    let mut reference = reader.reference(pair, index, &mut buffers.reference)?;
    let mut candidate = reader.candidate(pair, index, &mut buffers.candidate)?;
    let mut baselines = reader.baselines(pair, index, &mut buffers.baselines)?;
    let rtol = reader
        .options
        .tolerance()
        .map_or(0.0, |tolerance| tolerance.rtol as f32);
    for baseline in &mut baselines {
        baseline.difference = reference.difference(&mut baseline.row, Wanted { rtol, extras: false });
    }
    candidate.difference = reference.difference(&mut candidate.row, Wanted { rtol, extras: true });
    reference.bound_if_disjoint(&mut candidate.row);
    let view = match reader.basis() {
        Basis::Dense | Basis::Sketch => View::default(),
        basis => View::new(
            basis,
            [&reference, &candidate.row]
                .into_iter()
                .chain(baselines.iter().map(|b| &b.row)),
        ),
    };

    let terms = Terms {
        basis: reader.basis(),
        view: &view,
        sketcher: reader.sketcher.as_ref(),
        rtol,
        holds_vectors: reader.alignment.holds_vectors(),
        has_only_ranks: reader.alignment.reference.holds_only_ranks() || reader.alignment.candidate.holds_only_ranks(),
    };
    let Some(comparison) = gap::compare(&reference, &candidate, &terms) else {
        return Ok(None);
    };

    let floor = reader.stored_floor(pair, index)?;
    let stored_noise = floor
        .as_ref()
        .and_then(stored::noise)
        .filter(|_| reader.basis() == Basis::Sketch);
    if let Some(record) = floor.filter(|_| reader.basis() < Basis::Sketch) {
        baselines.push(Counterpart {
            row: Row::partial(&record.baseline(), pair.token(index + 1), false),
            same_next: true,
            difference: None,
        });
    }
    let Noise {
        noisiest,
        is_broken: baseline_is_broken,
    } = gap::noise(&reference, &baselines, &terms);
    let baseline = noisiest
        .as_ref()
        .map(|(baseline, comparison)| (&baseline.row, comparison));
    if is_profiled(reader.basis(), &pair.positions, index)
        && let Ok(mut profiles) = profiles.lock()
    {
        profiles
            .candidate
            .add_row(reader.basis(), &reference, &candidate.row, &comparison);
        if let Some((row, comparison)) = baseline {
            profiles.baseline.add_row(reader.basis(), &reference, row, comparison);
        }
    }

    let stored_value = |entry: &Entry| candidate.row.value(entry.id)?.exact();
    let summary = &reference.summary;
    Ok(Some(Position {
        index: index as u32,
        gap: comparison.gap,
        noise: baseline.map(|(_, comparison)| comparison.gap).or(stored_noise),
        baseline_is_broken,
        identical: comparison.identical,
        fault: comparison.fault.map(Box::new),
        reference: RowFigures::of(&reference, candidate.same_next, reader.sketch_width),
        candidate: RowFigures::of(&candidate.row, candidate.same_next, reader.sketch_width),
        at_reference_top: std::array::from_fn(|rank| summary.top.get(rank).and_then(stored_value).unwrap_or(f32::NAN)),
        agreement: agreement(&summary.top, &candidate.row.summary.top),
        spread: comparison.spread,
        entries: comparison.entries as u32,
        shape: shape(&reference).or_else(|| shape(&candidate.row)),
        kl_coverage: comparison.kl_coverage,
        cut_mass: reader.alignment.width.map_or(0.0, |width| reference.cut_mass(width)),
        extra_mass: reader
            .alignment
            .width
            .map_or(0.0, |width| candidate.row.cut_mass(width)),
        from_baseline: baseline.and_then(|(baseline, _)| from_baseline(&reference, &candidate.row, baseline)),
        cosine: terms
            .holds_vectors
            .then(|| cosine(&reference, &candidate.row, comparison.gap.error))
            .flatten(),
        rule_figures: rule_figures::measure(&reference, &candidate.row, baseline.map(|(row, _)| row), reader.options),
        states: None,
    }))
}

/// From the two rows' sizes and their distance, each as an RMS, so that a golden gives it too.
fn cosine(reference: &Row, candidate: &Row, distance: f32) -> Option<f32> {
    let [left, right] = [reference, candidate].map(|row| f64::from(row.summary.mean.hypot(row.summary.spread)));
    let cosine = 1.0 - (f64::from(distance).powi(2) - (left - right).powi(2)) / (2.0 * left * right);
    cosine.is_finite().then_some(cosine.clamp(-1.0, 1.0) as f32)
}

fn shape(row: &Row) -> Option<Shape> {
    let summary = &row.summary;
    (!row.is_partial()).then_some(Shape {
        spread: summary.spread,
        binade: summary.binade,
        largest_magnitude: summary.largest_magnitude,
        varentropy: summary.varentropy,
    })
}

fn agreement(reference: &[Entry], candidate: &[Entry]) -> Agreement {
    let depth = reference.len().min(candidate.len()).min(TOP);
    let (reference, candidate) = (&reference[..depth], &candidate[..depth]);
    let mut agreement = Agreement {
        depth: depth as u8,
        ..Agreement::default()
    };
    for (entry, at_same_rank) in reference.iter().zip(candidate) {
        agreement.shared += u8::from(candidate.iter().any(|other| other.id == entry.id));
        agreement.same_rank += u8::from(at_same_rank.id == entry.id);
    }
    agreement
}

/// The candidate's distance from the baseline, over its distance from the reference.
fn from_baseline(reference: &Row, candidate: &Row, baseline: &Row) -> Option<f32> {
    let to_baseline = distance_at_top(candidate, baseline)?;
    let to_reference = distance_at_top(candidate, reference)?;
    (to_reference > 0.0).then_some(to_baseline / to_reference)
}

/// The standard deviation of two rows' difference, over the top tokens of the first.
fn distance_at_top(row: &Row, other: &Row) -> Option<f32> {
    let top = row.summary.top.iter().take(TOP);
    stats::deviation(top.filter_map(|entry| Some(row.value(entry.id)?.exact()? - other.value(entry.id)?.exact()?)))
}
