//! How one dense row differs from another.
//!
//! With d the difference and p the reference's distribution, KL = ln(sum p e^d) - sum p d. Computed so in f32, the
//! two terms cancel just where noise lives. Here d is taken relative to its value at the reference's best token, and
//! e^d is split into 1 + d + g(d), so that KL = ln(1 + sum p d + sum p g) - sum p d, with g from its series.

use fearless_simd::{Level, dispatch, prelude::*};
use serde::{Deserialize, Serialize};

use super::{BLOCK, LOWEST_EXPONENT, Summary, WIDEST_VECTOR, exp, is_masked, is_number, pivot, polynomial, total};

/// The series of g is good to 1e-6 of its value for differences up to this.
const SERIES_REACH: f32 = 1.0;

/// Past this exponent the sum of p e^d could overflow, and KL is so large that the plain formula is accurate.
const HIGHEST_EXPONENT: f32 = 60.0;

/// A logprob under this underflows to minus infinity when it is taken as the log of an f32 probability.
const UNDERFLOW: f64 = -87.0;

/// Stands for a reference value of zero in a relative difference, as in MaxText's checker.
const SMALLEST_DIVISOR: f32 = 1e-8;

/// All figures are over the ids where both sides have a number.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Difference {
    /// The RMS of the difference about its mean.
    pub error: f32,
    /// The largest distance of the difference from its mean.
    pub peak: f32,
    /// Of the difference against the reference.
    pub slope: f32,
    pub kl: f64,
    pub max_abs: f32,
    pub max_rel: f32,
    /// The largest |d| - rtol |reference|: the smallest atol that the row would meet.
    pub atol_needed: f32,
    /// Ids where the reference has a number and the other side has none.
    pub lost: Option<Mismatch>,
    /// Ids that only the reference masks.
    pub unmasked: Option<Mismatch>,
    /// The probability that the other side gives to those.
    pub unmasked_mass: f32,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Mismatch {
    pub count: u32,
    pub first_id: u32,
    pub last_id: u32,
    /// The value at `first_id`.
    pub value: f32,
}

impl Mismatch {
    pub fn note(mismatch: &mut Option<Self>, id: u32, value: f32) {
        let mismatch = mismatch.get_or_insert(Self { count: 0, first_id: id, last_id: id, value });
        mismatch.count += 1;
        mismatch.last_id = id;
    }
}

pub fn difference(rows: [&[f32]; 2], summaries: [&Summary; 2], rtol: f32) -> Difference {
    difference_at(Level::new(), rows, summaries, rtol)
}

pub(super) fn difference_at(level: Level, rows: [&[f32]; 2], summaries: [&Summary; 2], rtol: f32) -> Difference {
    let mut sums = Sums::new(rows, summaries, rtol);
    let whole = rows[0].len() - rows[0].len() % WIDEST_VECTOR;
    dispatch!(level, simd => sums.add_blocks(simd, rows.map(|row| &row[..whole])));
    sums.add_scalars(whole, rows.map(|row| &row[whole..]));
    sums.finish()
}

/// The same figures in scalar f64, for runs stored in f64.
pub fn difference_f64(rows: [&[f64]; 2], summaries: [&Summary; 2], rtol: f32) -> Difference {
    let mut sums = Sums::new(rows, summaries, rtol);
    sums.add_scalars(0, rows);
    sums.finish()
}

/// In the names below r is the reference about its mean, d the difference about `pivot`, p an unnormalised
/// probability, and e the difference about `anchor`.
#[derive(Default)]
struct Sums {
    rtol: f32,
    reference_mean: f32,
    reference_best: f32,
    other_best: f32,
    log_sums: [f64; 2],
    pivot: f32,
    anchor: f32,
    count: usize,
    r: f64,
    rr: f64,
    d: f64,
    dd: f64,
    rd: f64,
    highest: f64,
    lowest: f64,
    p: f64,
    pe: f64,
    pg: f64,
    result: Difference,
}

impl Sums {
    fn new<T: Copy + Into<f64>>(rows: [&[T]; 2], [reference, other]: [&Summary; 2], rtol: f32) -> Self {
        let difference = |id: usize| {
            let [r, c]: [f64; 2] = [(*rows[0].get(id)?).into(), rows[1][id].into()];
            (is_number(r as f32) && is_number(c as f32)).then_some(c - r)
        };
        let pivot = pivot(rows[0].len(), difference);
        let best = reference.top.first().copied().unwrap_or_default();
        Self {
            rtol,
            reference_mean: reference.mean,
            reference_best: best.value,
            other_best: other.top.first().map_or(0.0, |best| best.value),
            log_sums: [reference.log_sum, other.log_sum],
            pivot,
            anchor: difference(best.id as usize).map_or(pivot, |anchor| anchor as f32),
            highest: f64::MIN,
            lowest: f64::MAX,
            ..Self::default()
        }
    }

    #[inline(always)]
    fn add_blocks<S: Simd>(&mut self, simd: S, [reference, other]: [&[f32]; 2]) {
        for (index, (reference, other)) in reference.chunks(BLOCK).zip(other.chunks(BLOCK)).enumerate() {
            match self.add_moments(simd, reference, other) {
                Some(reach) if reach <= SERIES_REACH => self.add_kl::<S, false>(simd, reference, other),
                Some(_) => self.add_kl::<S, true>(simd, reference, other),
                None => self.add_scalars(index * BLOCK, [reference, other]),
            }
        }
    }

    /// Returns the block's largest |e|. Adds nothing, and returns nothing, unless it holds only ordinary numbers.
    #[inline(always)]
    fn add_moments<S: Simd>(&mut self, simd: S, reference: &[f32], other: &[f32]) -> Option<f32> {
        let zero = S::f32s::splat(simd, 0.0);
        let [mut r, mut rr, mut d, mut dd, mut rd, mut max_rel, mut atol_needed, mut least_value] = [zero; 8];
        let (mut highest, mut lowest) = (zero + f32::MIN, zero + f32::MAX);
        for (left, right) in reference.chunks_exact(S::f32s::LEN).zip(other.chunks_exact(S::f32s::LEN)) {
            let (left, right) = (S::f32s::from_slice(simd, left), S::f32s::from_slice(simd, right));
            let (centred, difference) = (left - self.reference_mean, right - left);
            let (size, magnitude, pivoted) = (difference.abs(), left.abs(), difference - self.pivot);
            least_value = least_value.min(left.min(right));
            (highest, lowest) = (highest.max(difference), lowest.min(difference));
            max_rel = max_rel.max(size / magnitude.max(SMALLEST_DIVISOR));
            atol_needed = atol_needed.max(magnitude.mul_add(-self.rtol, size));
            (r, d) = (r + centred, d + pivoted);
            rr = centred.mul_add(centred, rr);
            dd = pivoted.mul_add(pivoted, dd);
            rd = centred.mul_add(pivoted, rd);
        }
        let (rr, dd) = (total::<S>(rr), total::<S>(dd));
        if !(rr + dd).is_finite() || is_masked(least_value.reduce_min()) {
            return None;
        }
        let (highest, lowest) = (highest.reduce_max(), lowest.reduce_min());
        self.count += reference.len();
        self.r += total::<S>(r);
        self.rr += rr;
        self.d += total::<S>(d);
        self.dd += dd;
        self.rd += total::<S>(rd);
        self.note_extremes(highest.into(), lowest.into(), max_rel.reduce_max(), atol_needed.reduce_max());
        Some((highest - self.anchor).max(self.anchor - lowest))
    }

    #[inline(always)]
    fn add_kl<S: Simd, const BEYOND_SERIES: bool>(&mut self, simd: S, reference: &[f32], other: &[f32]) {
        const SERIES: [f32; 8] =
            [1.0 / 362_880.0, 1.0 / 40_320.0, 1.0 / 5040.0, 1.0 / 720.0, 1.0 / 120.0, 1.0 / 24.0, 1.0 / 6.0, 0.5];
        let [mut p, mut pe, mut pg] = [S::f32s::splat(simd, 0.0); 3];
        for (left, right) in reference.chunks_exact(S::f32s::LEN).zip(other.chunks_exact(S::f32s::LEN)) {
            let (left, right) = (S::f32s::from_slice(simd, left), S::f32s::from_slice(simd, right));
            // Logprobs minus logits is rounded by as much as fp32's noise, so put back what the subtraction lost.
            let rough = right - left;
            let right_part = rough + left;
            let lost = (right - right_part) + ((right_part - rough) - left);
            let e = (rough - self.anchor) + lost;
            let x = left - self.reference_best;
            let weight = exp(simd, x.max(LOWEST_EXPONENT));
            let weighted = weight * e;
            let mut curvature = weighted * e * polynomial(simd, e, SERIES);
            if BEYOND_SERIES {
                let moved = exp(simd, (x + e).max(LOWEST_EXPONENT).min(HIGHEST_EXPONENT));
                curvature = e.abs().simd_le(SERIES_REACH).select(curvature, moved - weight - weighted);
            }
            (p, pe, pg) = (p + weight, pe + weighted, pg + curvature);
        }
        self.p += total::<S>(p);
        self.pe += total::<S>(pe);
        self.pg += total::<S>(pg);
    }

    fn add_scalars<T: Copy + Into<f64>>(&mut self, first_id: usize, [reference, other]: [&[T]; 2]) {
        for (offset, (&left, &right)) in reference.iter().zip(other).enumerate() {
            let (id, left, right): (u32, f64, f64) = ((first_id + offset) as u32, left.into(), right.into());
            let (masked, numbers) =
                ([left, right].map(|v| is_masked(v as f32)), [left, right].map(|v| is_number(v as f32)));
            match (numbers, masked) {
                ([true, true], _) => self.add_scalar(left, right),
                ([true, _], [_, true]) if left - self.log_sums[0] < UNDERFLOW => {}
                ([true, _], _) | ([_, false], [true, false]) => Mismatch::note(&mut self.result.lost, id, right as f32),
                ([_, true], [true, _]) => {
                    Mismatch::note(&mut self.result.unmasked, id, right as f32);
                    self.result.unmasked_mass += (right - self.log_sums[1]).exp() as f32;
                    self.pg += (right - f64::from(self.reference_best) - f64::from(self.anchor)).exp();
                }
                _ => {}
            }
        }
    }

    fn add_scalar(&mut self, left: f64, right: f64) {
        let difference = right - left;
        let (centred, pivoted) = (left - f64::from(self.reference_mean), difference - f64::from(self.pivot));
        self.count += 1;
        self.r += centred;
        self.rr += centred * centred;
        self.d += pivoted;
        self.dd += pivoted * pivoted;
        self.rd += centred * pivoted;
        let relative = difference.abs() / left.abs().max(SMALLEST_DIVISOR.into());
        let atol_needed = difference.abs() - f64::from(self.rtol) * left.abs();
        self.note_extremes(difference, difference, relative as f32, atol_needed as f32);

        let (x, e) = (left - f64::from(self.reference_best), difference - f64::from(self.anchor));
        let weight = x.exp();
        self.p += weight;
        self.pe += weight * e;
        self.pg += if e < 1.0 { weight * (e.exp_m1() - e) } else { (x + e).exp() - weight * (1.0 + e) };
    }

    fn note_extremes(&mut self, highest: f64, lowest: f64, relative: f32, atol_needed: f32) {
        self.highest = self.highest.max(highest);
        self.lowest = self.lowest.min(lowest);
        self.result.max_rel = self.result.max_rel.max(relative);
        self.result.atol_needed = self.result.atol_needed.max(atol_needed);
    }

    fn kl(&self) -> f64 {
        let (mean, curvature) = (self.pe / self.p, self.pg / self.p);
        let plain = self.log_sums[1] - self.log_sums[0] - f64::from(self.anchor) - mean;
        let overflows = self.other_best - self.anchor - self.reference_best > HIGHEST_EXPONENT;
        let kl = if overflows { plain } else { (mean + curvature).ln_1p() - mean };
        kl.max(0.0)
    }

    fn finish(self) -> Difference {
        if self.count == 0 {
            return self.result;
        }
        let count = self.count as f64;
        let (r, d) = (self.r / count, self.d / count);
        let (mean, variance) = (d + f64::from(self.pivot), self.rr / count - r * r);
        Difference {
            error: (self.dd / count - d * d).max(0.0).sqrt() as f32,
            peak: (self.highest - mean).max(mean - self.lowest).max(0.0) as f32,
            slope: if variance > 0.0 { ((self.rd / count - r * d) / variance) as f32 } else { 0.0 },
            kl: self.kl(),
            max_abs: self.highest.abs().max(self.lowest.abs()) as f32,
            ..self.result
        }
    }
}
