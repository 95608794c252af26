//! One side's row, whatever kind of run it came from.

use std::borrow::Cow;

use super::kernel::{self, Difference, Entry, Sketcher, Summary, Wanted, summarise, top_entries};
use super::stored;
use crate::limits::{FEW_CLASSES, NEAR_CERTAIN_REST, NORMALISED_SLACK, STAND_IN_CEILING};
use crate::run::golden::{FIXED_IDS, Record};
use crate::run::{Logprob, PartialRow, Scores, is_masked, is_number};
use logitdiff_files::Result;
use logitdiff_files::tensor::{DenseRows, Dtype};

/// The middle id of each eighth of a vocabulary. Their values are kept as a sample of ordinary tokens, beside the best.
pub fn fixed_ids(width: usize) -> [u32; FIXED_IDS] {
    std::array::from_fn(|index| ((2 * index + 1) * width / (2 * FIXED_IDS)) as u32)
}

pub struct Row<'a> {
    pub summary: Summary,
    /// The token that came next, and its value as stored.
    next: Option<u32>,
    actual: Option<Logprob>,
    /// The gap between the values that the format can store, where it does not hold whole floats.
    pub step: f32,
    /// A bound on the tokens that are not listed, where one is known beside the list's last value.
    unlisted_at_most: f32,
    pub body: Body<'a>,
}

pub enum Body<'a> {
    Dense {
        values: &'a [f32],
        /// The values again, where they are stored in f64.
        exact: Option<Vec<f64>>,
        /// The values past the shared vocabulary.
        cut: &'a [f32],
    },
    Sketched(Box<Record>),
    /// The entries, sorted by id, and whether they are the likeliest ones.
    Partial {
        by_id: Vec<Entry>,
        likeliest: bool,
    },
}

/// What to take from a run's row.
#[derive(Clone, Copy)]
pub struct Request {
    pub row: usize,
    pub next: Option<u32>,
    pub width: usize,
    /// How many top entries to find now.
    pub top: usize,
    /// Whether a dense row will be set against another, which completes both summaries at less cost.
    pub paired: bool,
}

/// The row in f64, if it is stored so and `values`, its f32 form, has lost anything. Values that were only widened to
/// f64 thus give the same figures as before they were.
fn exact_values(rows: &dyn DenseRows, row: usize, values: &[f32]) -> Result<Option<Vec<f64>>> {
    if rows.dtype() != Dtype::F64 {
        return Ok(None);
    }
    let mut exact = rows.read_f64(row)?;
    exact.truncate(values.len());
    let fits_f32 = exact
        .iter()
        .zip(values)
        .all(|(&wide, &narrow)| wide == f64::from(narrow));
    Ok(if fits_f32 { None } else { Some(exact) })
}

fn in_f64(values: &[f32], exact: &Option<Vec<f64>>) -> Vec<f64> {
    match exact {
        Some(exact) => exact.clone(),
        None => values.iter().copied().map(f64::from).collect(),
    }
}

impl<'a> Row<'a> {
    pub fn read(scores: &'a Scores, request: Request, buffer: &'a mut Vec<f32>) -> Result<Self> {
        let Request {
            row,
            next,
            width,
            top,
            paired,
        } = request;
        Ok(match scores {
            Scores::Dense(rows) => {
                let (values, cut) = rows.read(row, buffer)?.split_at(width);
                let exact = exact_values(rows.as_ref(), row, values)?;
                let actual = next
                    .and_then(|id| values.get(id as usize))
                    .map(|&value| Logprob::Exact(value));
                let mut summary = Summary {
                    top: if top > 0 { top_entries(values, top) } else { Vec::new() },
                    ..Summary::default()
                };
                if !paired {
                    summarise(values, &mut summary);
                }
                Self {
                    summary,
                    next,
                    actual,
                    step: 0.0,
                    unlisted_at_most: f32::INFINITY,
                    body: Body::Dense { values, exact, cut },
                }
            }
            Scores::Sketched { records, .. } => Self::sketched(Record::read(records.as_ref(), row)?, next),
            Scores::Partial(rows) => Self::partial(&*rows.read(row)?, next, true),
        })
    }

    pub fn sketched(record: Record, next: Option<u32>) -> Self {
        Self {
            summary: stored::summary(&record),
            next,
            actual: record.actual(),
            step: 0.0,
            unlisted_at_most: f32::INFINITY,
            body: Body::Sketched(record.into()),
        }
    }

    pub fn partial(row: &PartialRow, next: Option<u32>, likeliest: bool) -> Self {
        let entries = row.top.iter().map(|&(id, value)| Entry { id, value });
        let top: Vec<Entry> = entries.filter(|entry| is_number(entry.value)).collect();
        let actual = row.actual.and_then(Logprob::exact);
        let values = || row.top.iter().map(|&(_, value)| value).chain(actual);
        let broken = values().filter(|&value| !is_number(value) && !is_masked(value)).count() as u32;
        let mut by_id = top.clone();
        by_id.sort_unstable_by_key(|entry| entry.id);
        let summary = Summary {
            top,
            broken,
            ..Summary::default()
        };
        Self {
            summary,
            next,
            actual: row.actual,
            step: row.step,
            unlisted_at_most: f32::INFINITY,
            body: Body::Partial { by_id, likeliest },
        }
    }

    /// The difference of `other` from this row, where both are dense. The same pass completes their summaries.
    pub fn difference(&mut self, other: &mut Self, wanted: Wanted) -> Option<Difference> {
        let (
            Body::Dense {
                values: left,
                exact: exact_left,
                ..
            },
            Body::Dense {
                values: right,
                exact: exact_right,
                ..
            },
        ) = (&self.body, &other.body)
        else {
            return None;
        };
        let exact = if exact_left.is_some() || exact_right.is_some() {
            Some([in_f64(left, exact_left), in_f64(right, exact_right)])
        } else {
            None
        };
        let exact = exact.as_ref().map(|rows| rows.each_ref().map(Vec::as_slice));
        Some(kernel::difference(
            [left, right],
            exact,
            [&mut self.summary, &mut other.summary],
            wanted,
        ))
    }

    /// Where two rows list no token in common, bounds the tokens that each lacks by the probability that it leaves over.
    /// Otherwise two short lists, each certain of another token, would seem not to differ.
    ///
    /// Lists that overlap get no such bound, since top-p leaves out a token near its edge on one side only.
    pub fn bound_if_disjoint(&mut self, other: &mut Self) {
        let (own, others) = (&self.summary.top, &other.summary.top);
        let is_shared = |entry: &Entry| others.iter().any(|theirs| theirs.id == entry.id);
        if own.is_empty() || others.is_empty() || own.iter().any(is_shared) {
            return;
        }
        for row in [self, other] {
            if row.is_partial() && row.is_normalised() {
                let listed: f32 = row.summary.top.iter().map(|entry| entry.value.exp()).sum();
                row.unlisted_at_most = (1.0 - listed).max(NEAR_CERTAIN_REST).ln();
            }
        }
    }

    pub fn is_partial(&self) -> bool {
        matches!(self.body, Body::Partial { .. })
    }

    pub fn values(&self) -> Option<&[f32]> {
        if let Body::Dense { values, .. } = self.body {
            Some(values)
        } else {
            None
        }
    }

    pub fn sketch(&self, sketcher: &Sketcher) -> Option<Cow<'_, [f32]>> {
        match &self.body {
            Body::Dense { values, .. } => Some(sketcher.sketch(values, &self.summary).into()),
            Body::Sketched(record) => Some(record.sketch[..sketcher.balances().len()].into()),
            Body::Partial { .. } => None,
        }
    }

    /// The values at [`fixed_ids`] of `width`, or NaN.
    pub fn at_fixed_ids(&self, width: usize) -> [f32; FIXED_IDS] {
        match &self.body {
            Body::Dense { values, .. } => {
                fixed_ids(width).map(|id| values.get(id as usize).copied().unwrap_or(f32::NAN))
            }
            Body::Sketched(record) => record.at_fixed_ids,
            Body::Partial { .. } => [f32::NAN; FIXED_IDS],
        }
    }

    /// Whether the values are logprobs already.
    pub fn is_normalised(&self) -> bool {
        self.summary.log_sum.abs() < NORMALISED_SLACK && self.summary.top.first().is_none_or(|best| best.value <= 0.0)
    }

    /// Whether a constant between two whole rows matters, since they feed no softmax: a few class logits may feed
    /// sigmoids or be a score, and a row of length 1 is an embedding.
    pub fn counts_constant(&self, other: &Self, width: usize) -> bool {
        let squared_length = self.summary.mean.hypot(self.summary.spread).powi(2) * width as f32;
        let is_unit_vector = f64::from(squared_length - 1.0).abs() < NORMALISED_SLACK;
        is_unit_vector || (width <= FEW_CLASSES && !self.is_normalised() && !other.is_normalised())
    }

    /// How many tokens are likelier than `id`, and whether that is exact. In a list that lacks it, at least all are.
    pub fn rank_of(&self, id: u32) -> (usize, bool) {
        let top = &self.summary.top;
        let rank = match (self.values(), self.value(id)) {
            (Some(values), Some(Logprob::Exact(own) | Logprob::AtMost(own))) => {
                Some(values.iter().filter(|&&value| value > own).count())
            }
            _ => top.iter().position(|entry| entry.id == id),
        };
        (rank.unwrap_or(top.len()), rank.is_some())
    }

    /// The actual token's value as stored.
    pub fn actual(&self) -> Option<Logprob> {
        self.settled(self.actual?)
    }

    /// A token's value as stored.
    pub fn value(&self, id: u32) -> Option<Logprob> {
        let listed = match &self.body {
            Body::Dense { values, .. } => return self.settled(Logprob::Exact(*values.get(id as usize)?)),
            Body::Sketched(_) => self.summary.top.iter().find(|entry| entry.id == id),
            Body::Partial { by_id, .. } => by_id
                .binary_search_by_key(&id, |entry| entry.id)
                .ok()
                .map(|i| &by_id[i]),
        };
        let as_actual = || self.actual().filter(|_| self.next == Some(id));
        listed
            .map(|entry| Logprob::Exact(entry.value))
            .or_else(as_actual)
            .or_else(|| self.ceiling())
    }

    /// What every token that is not listed stays under.
    fn ceiling(&self) -> Option<Logprob> {
        match self.body {
            Body::Dense { .. } | Body::Partial { likeliest: false, .. } => None,
            _ => Some(Logprob::AtMost(
                self.summary.top.last()?.value.min(self.unlisted_at_most),
            )),
        }
    }

    /// A stand-in for minus infinity says only that the token is unlikely, and NaN says nothing.
    fn settled(&self, value: Logprob) -> Option<Logprob> {
        let (Logprob::Exact(number) | Logprob::AtMost(number)) = value;
        if is_masked(number) {
            let unlikely = Logprob::AtMost(self.summary.log_sum as f32 + STAND_IN_CEILING);
            return Some(self.ceiling().unwrap_or(unlikely));
        }
        is_number(number).then_some(value)
    }

    /// A stored value as a logprob, if it is exact.
    pub fn logprob(&self, value: Option<Logprob>) -> Option<f32> {
        value?
            .exact()
            .map(|value| (f64::from(value) - self.summary.log_sum) as f32)
    }

    /// The probability that the row gives to ids past the shared vocabulary. NaN there would spoil all of it.
    pub fn cut_mass(&self, width: usize) -> f32 {
        let weight = |value: f32| (f64::from(value) - self.summary.log_sum).exp() as f32;
        match &self.body {
            Body::Dense { cut, .. } if cut.iter().any(|&value| !is_number(value) && !is_masked(value)) => 1.0,
            Body::Dense { cut, .. } => {
                let odds: f32 = cut.iter().copied().filter(|&value| is_number(value)).map(weight).sum();
                1.0 - 1.0 / (1.0 + odds)
            }
            _ => self
                .summary
                .top
                .iter()
                .filter(|entry| entry.id as usize >= width)
                .map(|e| weight(e.value))
                .sum(),
        }
    }
}
