//! How far does a row lie from the reference's, where one of them lists only some tokens' logprobs?
//!
//! With d = row − reference, as logprobs, over the tokens that are compared,
//!
//! ```text
//! several tokens:   error = √(variance of d + offset²)       offset = ln(Σ the row's probabilities / Σ the reference's)
//! one token:        error = |d| / max(1 − p, 0.05)           p = the lower of its two probabilities
//! ```
//!
//! Softmax ignores a constant in logits, but logprobs are normalised already, so here the offset counts, less the 0.002
//! that normalising in fp32 may leave. A single logprob moves by the error in its logit times 1 − p, so dividing by
//! that puts it on the scale of the logits.
//!
//! For example, one token has a logprob of -0.22 (p = 0.80) in the reference and -0.20 in the row. The difference is
//! 0.02, and the error 0.02 / 0.20 = 0.10.
//!
//! A token that a list lacks is known only to be under the list's last. It counts where the other side's value is over
//! that bound, and then by the least difference that it can have. Where two lists share no token, the probability that
//! each leaves over is a bound too.

use super::figures::{Comparison, Extremes};
use super::kernel::SMALLEST_DIVISOR;
use super::row::Row;
use crate::limits::{NEAR_CERTAIN_REST, NEGLIGIBLE_MASS, NORMALISING_ERROR};
use crate::run::{Basis, Logprob};
use crate::stats;

/// The exponential of more than about this overflows an f64.
const LARGEST_EXPONENT: f64 = 700.0;

/// The tokens on which every run at a position is compared, so that a baseline's error is like the candidate's.
#[derive(Default)]
pub struct View {
    ids: Vec<u32>,
    /// Whether the view is one token: the actual one, or else the reference's best.
    single: bool,
}

impl View {
    /// `rows` start with the reference's.
    pub fn new<'a>(basis: Basis, rows: impl Iterator<Item = &'a Row<'a>> + Clone) -> Self {
        let single = basis == Basis::ActualToken;
        let ids = if single {
            top_ids(rows.take(1), 1)
        } else {
            let lists = rows.clone().filter(|row| row.is_partial());
            let shortest_list = lists.map(|row| row.summary.top.len()).min();
            top_ids(rows, shortest_list.unwrap_or(0))
        };
        Self { ids, single }
    }
}

/// The ids that are among the `depth` best of any of the rows, in order.
fn top_ids<'a>(rows: impl Iterator<Item = &'a Row<'a>>, depth: usize) -> Vec<u32> {
    let mut ids = Vec::new();
    for row in rows {
        ids.extend(row.summary.top.iter().take(depth).map(|entry| entry.id));
    }
    ids.sort_unstable();
    ids.dedup();
    ids
}

/// One token's logprobs. Where one side gives only a bound that the other's value breaks, the bound stands in, so the
/// difference is the least that it can be.
#[derive(Clone, Copy)]
struct Paired {
    reference: f64,
    other: f64,
    exact: bool,
    /// False for an actual token that is not among the top ones.
    listed: bool,
}

/// The tokens on which two rows are compared.
pub struct Entries {
    pairs: Vec<Paired>,
    /// What turns each side's logprobs back into stored values, where both store whole rows.
    reference_offset: f64,
    other_offset: f64,
}

impl Entries {
    /// Every token that either row lists.
    pub fn listed(reference: &Row, other: &Row, same_next: bool) -> Self {
        Self::gather(
            reference,
            other,
            same_next,
            &top_ids([reference, other].into_iter(), usize::MAX),
        )
    }

    pub fn in_view(reference: &Row, other: &Row, same_next: bool, view: &View) -> Self {
        let has_actual = same_next && reference.actual().and(other.actual()).is_some();
        Self::gather(
            reference,
            other,
            same_next,
            if view.single && has_actual { &[] } else { &view.ids },
        )
    }

    /// The tokens with these ids, and the actual token if it is the same on both sides.
    fn gather(reference: &Row, other: &Row, same_next: bool, ids: &[u32]) -> Self {
        let mut values = Vec::with_capacity(ids.len() + 1);
        for &id in ids {
            if let (Some(left), Some(right)) = (reference.value(id), other.value(id)) {
                values.push((left, right, true));
            }
        }
        if let (Some(left), Some(right)) = (reference.actual(), other.actual())
            && same_next
            && !values.contains(&(left, right, true))
        {
            values.push((left, right, false));
        }
        let as_logprobs = |left: f32, right: f32, exact, listed| Paired {
            reference: f64::from(left) - reference.summary.log_sum,
            other: f64::from(right) - other.summary.log_sum,
            exact,
            listed,
        };

        let mut pairs = Vec::with_capacity(values.len());
        for &(left, right, listed) in &values {
            if let (Some(left), Some(right)) = (left.exact(), right.exact()) {
                pairs.push(as_logprobs(left, right, true, listed));
            }
        }
        // A server may send logits for logprobs, and a bound must be read with the same offset as the exact values.
        let offset = if 2 * pairs.len() > values.len() {
            stats::median(pairs.iter().map(Paired::difference)).unwrap_or(0.0)
        } else {
            0.0
        };
        for &(left, right, listed) in &values {
            let (Logprob::Exact(left_value) | Logprob::AtMost(left_value)) = left;
            let (Logprob::Exact(right_value) | Logprob::AtMost(right_value)) = right;
            let pair = as_logprobs(left_value, right_value, false, listed);
            let breaks_bound = match (left, right) {
                (Logprob::Exact(_), Logprob::AtMost(_)) => pair.difference() < offset,
                (Logprob::AtMost(_), Logprob::Exact(_)) => pair.difference() > offset,
                _ => false,
            };
            if breaks_bound {
                pairs.push(pair);
            }
        }

        let (reference_offset, other_offset) = if reference.is_partial() || other.is_partial() {
            (0.0, 0.0)
        } else {
            (reference.summary.log_sum, other.summary.log_sum)
        };
        Self {
            pairs,
            reference_offset,
            other_offset,
        }
    }

    pub fn is_empty(&self) -> bool {
        self.pairs.is_empty()
    }

    /// The largest distance of a difference from `centre`, which is in stored units.
    pub fn peak_about(&self, centre: f32) -> f32 {
        let shift = self.other_offset - self.reference_offset - f64::from(centre);
        stats::max(
            self.pairs
                .iter()
                .map(|pair| (pair.other - pair.reference + shift).abs() as f32),
        )
        .unwrap_or(0.0)
    }

    /// Sets the figures that the judge tests, by the formulas above.
    pub fn set_error(&self, comparison: &mut Comparison, basis: Basis, offset: Option<f32>) {
        let gap = &mut comparison.gap;
        let differences = self.pairs.iter().map(Paired::difference);
        let references = self.pairs.iter().map(|pair| pair.reference as f32);
        comparison.entries = self.pairs.len();
        comparison.spread = stats::deviation(references.clone()).unwrap_or(0.0);
        gap.slope = stats::slope(references.zip(differences.clone()));
        if let ([only], _) | ([only, ..], Basis::ActualToken) = (&self.pairs[..], basis) {
            // A logprob moves by the error in its logit times the probability of all other tokens.
            let others = (-only.reference.min(only.other).exp_m1() as f32).max(NEAR_CERTAIN_REST);
            gap.error = only.difference().abs() / others;
            gap.peak = gap.error;
        } else {
            let mean = stats::mean(differences.clone()).unwrap_or(0.0);
            gap.offset = offset;
            let beyond_rounding = (offset.unwrap_or(0.0).abs() - NORMALISING_ERROR).max(0.0);
            gap.error = stats::deviation(differences.clone())
                .unwrap_or(0.0)
                .hypot(beyond_rounding);
            gap.peak = stats::max(differences.map(|difference| (difference - mean).abs())).unwrap_or(0.0);
        }
    }

    /// Softmax ignores a constant in a row of logits, but listed logprobs are normalised already, so there it counts.
    /// None where the list holds logits, as some servers can be told to send.
    pub fn offset(&self, reference: &Row, other: &Row) -> Option<f32> {
        let exact = || self.pairs.iter().filter(|pair| pair.exact);
        let log_mass = |logprob: fn(&Paired) -> f64| {
            let best = exact().map(logprob).reduce(f64::max)?;
            Some(best + exact().map(|pair| (logprob(pair) - best).exp()).sum::<f64>().ln())
        };
        let offset = log_mass(|pair| pair.other)? - log_mass(|pair| pair.reference)?;
        let lists_logits = match (reference.is_partial(), other.is_partial()) {
            (true, true) => !reference.is_normalised() && !other.is_normalised(),
            (false, false) => true,
            // A list of logits lies as far from the other side's logprobs as that side's own logits do.
            _ => {
                let as_logits = reference.summary.log_sum - other.summary.log_sum;
                !(reference.is_normalised() && other.is_normalised()) && (offset - as_logits).abs() < offset.abs() / 2.0
            }
        };
        (!lists_logits).then_some(offset as f32)
    }

    /// Over the values that both rows give exactly. Where there is none, no tolerance is met, and the largest difference
    /// is the least that the bounds allow.
    pub fn extremes(&self, rtol: f32) -> Extremes {
        let mut extremes = Extremes::default();
        if !self.pairs.iter().any(|pair| pair.exact) {
            extremes.atol_needed = f32::INFINITY;
            let listed = self.pairs.iter().filter(|pair| pair.listed);
            extremes.max_abs = stats::max(listed.map(|pair| pair.difference().abs())).unwrap_or(0.0);
        }
        for pair in self.pairs.iter().filter(|pair| pair.exact) {
            let reference = (pair.reference + self.reference_offset) as f32;
            let size = ((pair.other + self.other_offset) as f32 - reference).abs();
            extremes.max_abs = size.max(extremes.max_abs);
            extremes.max_rel = (size / reference.abs().max(SMALLEST_DIVISOR)).max(extremes.max_rel);
            extremes.atol_needed = (size - rtol * reference.abs()).max(extremes.atol_needed);
        }
        extremes
    }

    /// KL with all unlisted tokens taken as one, which is at most the true KL, and the reference's probability on the
    /// listed ones. It is worked out within the listed tokens first, since servers' probabilities do not sum to 1
    /// exactly, and that alone would outweigh fp32's noise.
    pub fn kl(&self) -> (Option<f32>, f32) {
        let listed = self.pairs.iter().filter(|pair| pair.listed);
        let (mut mass, mut other_mass) = (0.0_f64, 0.0_f64);
        for pair in listed.clone() {
            mass += pair.reference.exp();
            other_mass += pair.other.exp();
        }
        if listed.clone().count() < 2 || !mass.is_normal() || !other_mass.is_normal() {
            return (None, 0.0);
        }
        let shift = (other_mass / mass).ln();
        // Between two distributions, KL = Σ p (e^d − 1 − d). No term of that is negative, so nothing cancels.
        let mut kl_within = 0.0;
        for pair in listed {
            let difference = pair.other - pair.reference - shift;
            kl_within += pair.reference.exp() / mass * (difference.min(LARGEST_EXPONENT).exp_m1() - difference);
        }
        let mut kl = kl_within * mass.min(1.0);
        // The two sides may also split their probability differently between the listed tokens and the rest.
        if mass.max(other_mass) < 1.0 && (mass - other_mass).abs() > NEGLIGIBLE_MASS.into() {
            let other_rest = (1.0 - other_mass).max(NEGLIGIBLE_MASS.into()).min(1.0);
            kl += (-mass * shift + (1.0 - mass) * ((1.0 - mass) / other_rest).ln()).max(0.0);
        }
        (Some(kl as f32), mass.min(1.0) as f32)
    }
}

impl Paired {
    fn difference(&self) -> f32 {
        (self.other - self.reference) as f32
    }
}
