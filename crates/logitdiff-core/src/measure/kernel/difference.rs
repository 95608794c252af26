//! How one dense row differs from another.
//!
//! With d the difference and p the reference's distribution, KL = ln(sum p e^d) - sum p d. Computed so in f32, the
//! two terms cancel just where noise lives. Here d is taken relative to its value at the reference's best token, and
//! e^d is split into 1 + d + g(d), so that KL = ln(1 + sum p d + sum p g) - sum p d, with g from its series.
//! The other side's probabilities are p e^d, so its summary comes from the same pass with no second exponential.

use fearless_simd::{Level, dispatch, prelude::*};
use serde::{Deserialize, Serialize};

use super::lanes::{BLOCK, LOWEST_EXPONENT, WIDEST_VECTOR, exp, polynomial, total};
use super::summary::{RowLanes, RowSums, Summary, summarise_at};
use super::top::{TOP, Top};
use crate::run::{is_masked, is_number};
use crate::stats;

/// g(e) / e^2, from the highest power down. The next two terms are folded in, so it is good to 1e-5 in its reach.
const SERIES: [f32; 5] = [1.409_81e-3, 8.472_84e-3, 4.166_225e-2, 0.166_647, 0.5];
const SERIES_REACH: f32 = 0.75;

/// Where the other side's best token leads the reference's best by more than this, p e^d loses its accuracy, and KL
/// is so large that the plain formula has it.
const FARTHEST_BEST: f32 = 20.0;

/// A logprob under this underflows to minus infinity when it is taken as the log of an f32 probability.
const UNDERFLOW: f64 = -87.0;

/// Stands for a reference value of zero in a relative difference, as in MaxText's checker.
pub const SMALLEST_DIVISOR: f32 = 1e-8;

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

#[derive(Debug, Clone, Copy, PartialEq, Default, Serialize, Deserialize)]
pub struct Mismatch {
    pub count: u32,
    pub first_id: u32,
    pub last_id: u32,
    /// The value at `first_id`.
    pub value: f32,
}

impl Mismatch {
    pub fn note(mismatch: &mut Option<Self>, id: u32, value: f32) {
        let mismatch = mismatch.get_or_insert(Self {
            count: 0,
            first_id: id,
            last_id: id,
            value,
        });
        mismatch.count += 1;
        mismatch.last_id = id;
    }
}

/// Which figures are wanted of a pair of rows.
#[derive(Clone, Copy)]
pub struct Wanted {
    pub rtol: f32,
    /// Whether `max_rel` and the other side's entropy are. Nothing reads a baseline's, and they are a fifth of the
    /// work.
    pub extras: bool,
}

/// The reference's summary must hold its top entries. The rest of both summaries is filled in. `exact` is the rows
/// again, where they are stored in f64; they then take the scalar path.
pub fn difference(
    rows: [&[f32]; 2],
    exact: Option<[&[f64]; 2]>,
    summaries: [&mut Summary; 2],
    wanted: Wanted,
) -> Difference {
    difference_at(Level::new(), rows, exact, summaries, wanted)
}

pub(super) fn difference_at(
    level: Level,
    rows: [&[f32]; 2],
    exact: Option<[&[f64]; 2]>,
    [reference, other]: [&mut Summary; 2],
    wanted: Wanted,
) -> Difference {
    let mut sums = Sums::new(rows, reference, wanted);
    let mut top = Top::new(TOP);
    let whole = if exact.is_some() {
        0
    } else {
        rows[0].len() - rows[0].len() % WIDEST_VECTOR
    };
    dispatch!(level, simd => {
        sums.add_blocks(simd, rows.map(|row| &row[..whole]), &mut top);
        top.scan(simd, whole, &rows[1][whole..]);
    });
    match exact {
        Some(exact) => sums.add_scalars(0, exact),
        None => sums.add_scalars(whole, rows.map(|row| &row[whole..])),
    }
    other.top = top.entries;
    let far = (other.best().value - sums.anchor - reference.best().value).abs() > FARTHEST_BEST;
    let cancels = sums.pe.abs() + sums.pg > 8.0 * (sums.row.p + sums.pe + sums.pg);
    if sums.one_sided || far || cancels || sums.row.count == 0 {
        summarise_at(level, rows[0], reference);
        summarise_at(level, rows[1], other);
    } else {
        sums.row.finish(rows[0], reference);
        sums.other_row().finish(rows[1], other);
    }
    sums.finish(far.then_some(other.log_sum - reference.log_sum))
}

/// In the names below x and p are those of [`RowSums`] for the reference, d is the difference about `pivot`, e the
/// difference about `anchor`, and m = p e + p g(e) what the other side's weight has more.
#[derive(Default)]
struct Sums {
    rtol: f32,
    extras: bool,
    pivot: f32,
    anchor: f32,
    row: RowSums,
    d: f64,
    dd: f64,
    xd: f64,
    pe: f64,
    pg: f64,
    /// The sum of m (x + e).
    moved: f64,
    highest: f64,
    lowest: f64,
    /// The other side's weight on ids that only the reference masks.
    unmasked_weight: f64,
    /// Whether the two rows' numbers are not at the same ids, or some are broken.
    one_sided: bool,
    result: Difference,
}

/// What became of a block.
enum Block {
    Added,
    /// Not added, as it needs the careful loop.
    FarApart,
    /// Not added, as it holds masked or broken values.
    NotAllNumbers,
}

impl Sums {
    fn new(rows: [&[f32]; 2], reference: &Summary, Wanted { rtol, extras }: Wanted) -> Self {
        const SAMPLES: usize = 9;
        let difference = |id: usize| {
            let (left, right) = (*rows[0].get(id)?, rows[1][id]);
            (is_number(left) && is_number(right)).then_some(right - left)
        };
        // Squares are summed about a typical difference, so that they do not cancel.
        let sample = (0..SAMPLES).filter_map(|index| difference((2 * index + 1) * rows[0].len() / (2 * SAMPLES)));
        let pivot = stats::median(sample).unwrap_or(0.0);
        let anchor = difference(reference.best().id as usize).unwrap_or(pivot);
        let row = RowSums::about(reference.best().value);
        Self {
            rtol,
            extras,
            pivot,
            anchor,
            row,
            highest: f64::MIN,
            lowest: f64::MAX,
            ..Self::default()
        }
    }

    #[inline(always)]
    fn add_blocks<S: Simd>(&mut self, simd: S, [reference, other]: [&[f32]; 2], top: &mut Top) {
        let has_offset = self.pivot.abs() > 1000.0 * (self.anchor - self.pivot).abs();
        let mut careful = has_offset || self.rtol > 0.0;
        let mut numbers = [Vec::new(), Vec::new()];
        for (index, (reference, other)) in reference.chunks(BLOCK).zip(other.chunks(BLOCK)).enumerate() {
            let mut block = match (careful, self.extras) {
                (true, _) => Block::FarApart,
                (false, true) => self.add_block::<S, false, true>(simd, reference, other),
                (false, false) => self.add_block::<S, false, false>(simd, reference, other),
            };
            if let Block::FarApart = block {
                careful = true;
                block = self.add_block::<S, true, true>(simd, reference, other);
            }
            if let Block::NotAllNumbers = block {
                self.set_numbers_apart(index * BLOCK, [reference, other], &mut numbers);
                let [reference, other] = numbers.each_ref().map(Vec::as_slice);
                if !reference.is_empty()
                    && let Block::NotAllNumbers = self.add_block::<S, true, true>(simd, reference, other)
                {
                    // Their squares overflow. Only ids without a number are ever named, so any will do here.
                    self.add_scalars(0, [reference, other]);
                }
            }
            // The block is still in the cache, and the arithmetic above hid the wait for it.
            top.scan(simd, index * BLOCK, other);
        }
    }

    /// Adds the ids of a block that are masked or broken, and leaves the rest in `numbers`, as whole vectors.
    fn set_numbers_apart(&mut self, first_id: usize, [reference, other]: [&[f32]; 2], numbers: &mut [Vec<f32>; 2]) {
        let [lefts, rights] = numbers;
        lefts.resize(BLOCK, 0.0);
        rights.resize(BLOCK, 0.0);
        let mut count = 0;
        for (id, (&left, &right)) in (first_id..).zip(reference.iter().zip(other)) {
            // Masks come in no pattern, so this has no branch for them.
            let (are_numbers, are_masked) = (is_number(left) & is_number(right), is_masked(left) & is_masked(right));
            (lefts[count], rights[count]) = (left, right);
            count += usize::from(are_numbers);
            self.row.masked += u32::from(are_masked);
            if !(are_numbers | are_masked) {
                self.add_scalars(id, [&[left], &[right]]);
            }
        }
        let whole = count - count % WIDEST_VECTOR;
        self.add_scalars(0, [&lefts[whole..count], &rights[whole..count]]);
        lefts.truncate(whole);
        rights.truncate(whole);
    }

    /// The careful loop also allows for an offset between the rows, differences past the series' reach, and an rtol.
    #[inline(always)]
    fn add_block<S: Simd, const CAREFUL: bool, const EXTRAS: bool>(
        &mut self,
        simd: S,
        reference: &[f32],
        other: &[f32],
    ) -> Block {
        let zero = S::f32s::splat(simd, 0.0);
        let mut row = RowLanes::new(simd);
        let [
            mut d,
            mut dd,
            mut xd,
            mut pe,
            mut pg,
            mut moved,
            mut max_rel,
            mut atol_needed,
        ] = [zero; 8];
        let (mut highest, mut lowest) = (zero + f32::MIN, zero + f32::MAX);
        for (left, right) in reference
            .chunks_exact(S::f32s::LEN)
            .zip(other.chunks_exact(S::f32s::LEN))
        {
            let (left, right) = (S::f32s::from_slice(simd, left), S::f32s::from_slice(simd, right));
            let (x, difference) = (left - self.row.best, right - left);
            let (mut pivoted, mut e) = (difference - self.pivot, difference - self.anchor);
            if CAREFUL {
                // Logprobs minus logits is rounded by as much as fp32's noise, so put back what the subtraction lost.
                let right_part = difference + left;
                let lost = (right - right_part) + ((right_part - difference) - left);
                (pivoted, e) = (pivoted + lost, e + lost);
                atol_needed = atol_needed.max(left.abs().mul_add(-self.rtol, difference.abs()));
            }
            (highest, lowest) = (highest.max(difference), lowest.min(difference));
            if EXTRAS {
                max_rel = max_rel.max(difference.abs() / left.abs().max(SMALLEST_DIVISOR));
            }
            d += pivoted;
            dd = pivoted.mul_add(pivoted, dd);
            xd = x.mul_add(pivoted, xd);

            // The weight comes last into each product, because it takes the longest to compute.
            let (p, other_x) = (row.add(simd, x), x + e);
            let g = e * e * polynomial(simd, e, SERIES);
            pe = p.mul_add(e, pe);
            if CAREFUL {
                let q = exp(simd, other_x.max(LOWEST_EXPONENT).min(FARTHEST_BEST));
                let curved = e.abs().simd_le(SERIES_REACH).select(p * g, q - p.mul_add(e, p));
                pg += curved;
                moved = p.mul_add(e, curved).mul_add(other_x, moved);
            } else {
                pg = p.mul_add(g, pg);
                if EXTRAS {
                    moved = p.mul_add((e + g) * other_x, moved);
                }
            }
        }

        let (dd, highest, lowest) = (total::<S>(dd), highest.reduce_max(), lowest.reduce_min());
        let ordinary = |&least: &f32| dd.is_finite() && !is_masked(least + lowest - 1.0);
        let Some(least) = row.lowest_number(self.row.best).filter(ordinary) else {
            return Block::NotAllNumbers;
        };
        if !CAREFUL && (highest - self.anchor).max(self.anchor - lowest) > SERIES_REACH {
            return Block::FarApart;
        }
        self.row.add_lanes(&row, reference.len(), least);
        self.d += total::<S>(d);
        self.dd += dd;
        self.xd += total::<S>(xd);
        self.pe += total::<S>(pe);
        self.pg += total::<S>(pg);
        self.moved += total::<S>(moved);
        let atol_needed = if CAREFUL {
            atol_needed.reduce_max()
        } else {
            highest.max(-lowest)
        };
        self.note_extremes(highest.into(), lowest.into(), max_rel.reduce_max(), atol_needed);
        Block::Added
    }

    fn add_scalars<T: Copy + Into<f64>>(&mut self, first_id: usize, [reference, other]: [&[T]; 2]) {
        for (id, (&left, &right)) in (first_id as u32..).zip(reference.iter().zip(other)) {
            let (left, right): (f64, f64) = (left.into(), right.into());
            let masked = [left, right].map(|value| is_masked(value as f32));
            match ([left, right].map(|value| is_number(value as f32)), masked) {
                ([true, true], _) => self.add_numbers(left, right),
                (_, [true, true]) => self.row.masked += 1,
                (numbers, _) => {
                    self.one_sided = true;
                    let best = f64::from(self.row.best);
                    match (numbers, masked) {
                        ([true, _], [_, true]) if left - best < UNDERFLOW => {}
                        ([true, _], _) | ([_, false], [true, _]) => {
                            Mismatch::note(&mut self.result.lost, id, right as f32)
                        }
                        ([_, true], [true, _]) => {
                            Mismatch::note(&mut self.result.unmasked, id, right as f32);
                            self.unmasked_weight += (right - best - f64::from(self.anchor)).min(700.0).exp();
                        }
                        _ => {}
                    }
                }
            }
        }
    }

    fn add_numbers(&mut self, left: f64, right: f64) {
        let difference = right - left;
        let (d, e) = (difference - f64::from(self.pivot), difference - f64::from(self.anchor));
        let (x, p) = self.row.add_number(left);
        let curved = if e < 1.0 {
            p * (e.exp_m1() - e)
        } else {
            (x + e).min(700.0).exp() - p * (1.0 + e)
        };
        self.d += d;
        self.dd += d * d;
        self.xd += x * d;
        self.pe += p * e;
        self.pg += curved;
        self.moved += (p * e + curved) * (x + e);
        let relative = difference.abs() / left.abs().max(SMALLEST_DIVISOR.into());
        let atol_needed = difference.abs() - f64::from(self.rtol) * left.abs();
        self.note_extremes(difference, difference, relative as f32, atol_needed as f32);
    }

    fn note_extremes(&mut self, highest: f64, lowest: f64, relative: f32, atol_needed: f32) {
        self.highest = self.highest.max(highest);
        self.lowest = self.lowest.min(lowest);
        self.result.max_rel = self.result.max_rel.max(relative);
        self.result.atol_needed = self.result.atol_needed.max(atol_needed);
    }

    /// The other row's sums, over x + e. Its varentropy and its lowest value are only carried over from the reference.
    fn other_row(&self) -> RowSums {
        let (row, count) = (&self.row, self.row.count as f64);
        let (best, p) = (row.best + self.anchor, row.p + self.pe + self.pg);
        // What f32 drops from the sum of the two moves every x, and the weights with them.
        let dropped = f64::from(row.best) + f64::from(self.anchor) - f64::from(best);
        let (shift, factor) = (f64::from(self.pivot) - f64::from(self.anchor) + dropped, dropped.exp());
        let (x, xx) = (row.x + self.d, row.xx + 2.0 * self.xd + self.dd);
        RowSums {
            best,
            x: x + count * shift,
            xx: xx + 2.0 * shift * x + count * shift * shift,
            p: factor * p,
            px: factor * (row.px + self.pe + self.moved + dropped * p),
            lowest: row.lowest + self.pivot,
            ..*row
        }
    }

    /// `log_sum_gap` is the other's log-sum minus the reference's, where the weights may have overflowed.
    fn finish(self, log_sum_gap: Option<f64>) -> Difference {
        if self.row.count == 0 {
            return self.result;
        }
        let count = self.row.count as f64;
        let (x, d) = (self.row.x / count, self.d / count);
        let (mean, variance) = (d + f64::from(self.pivot), self.row.xx / count - x * x);
        let (expected, gained) = (self.pe / self.row.p, self.pe + self.pg + self.unmasked_weight);
        let log_ratio = log_sum_gap.map_or((gained / self.row.p).ln_1p(), |gap| gap - f64::from(self.anchor));
        Difference {
            error: (self.dd / count - d * d).max(0.0).sqrt() as f32,
            peak: (self.highest - mean).max(mean - self.lowest).max(0.0) as f32,
            slope: if variance > 0.0 {
                ((self.xd / count - x * d) / variance) as f32
            } else {
                0.0
            },
            kl: (log_ratio - expected).max(0.0),
            max_abs: self.highest.abs().max(self.lowest.abs()) as f32,
            unmasked_mass: (self.unmasked_weight / (self.row.p + gained)) as f32,
            ..self.result
        }
    }
}
