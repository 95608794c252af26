//! The sums by which a pair of tensors is judged.

use half::{bf16, f16};

use crate::checkpoint::{Freedom, Quantiser};
use crate::limits;
use crate::pairing::{Change, Link, Sides};

const LANES: usize = 16;

/// r is the reference's value, and d the candidate's minus it.
#[derive(Clone, Copy, Default)]
pub struct Sums {
    pub count: usize,
    pub rr: f64,
    pub dd: f64,
    pub dr: f64,
    pub d: f64,
    /// What `dd` should be, by the formats.
    pub expected: f64,
    /// The part of `dd` that lies in the means of runs of neighbours. It is kept only for formats that calibrate.
    pub dd_in_runs: f64,
    pub non_finite: usize,
    /// Of the candidate's rows as they are stored, the first that is far beyond its own expected error.
    pub first_wrong_row: Option<usize>,
    /// The largest mean squared error of such a row, or of a group in it that is lost.
    pub worst_wrong_row: f64,
}

impl Sums {
    pub fn add(&mut self, other: &Self) {
        self.count += other.count;
        self.rr += other.rr;
        self.dd += other.dd;
        self.dr += other.dr;
        self.d += other.d;
        self.expected += other.expected;
        self.dd_in_runs += other.dd_in_runs;
        self.non_finite += other.non_finite;
        self.first_wrong_row = self.first_wrong_row.into_iter().chain(other.first_wrong_row).min();
        self.worst_wrong_row = self.worst_wrong_row.max(other.worst_wrong_row);
    }
}

/// That of the freer side. None where neither is quantised.
pub fn freedom_of(link: &Link, sides: &Sides) -> Option<Freedom> {
    let (ours, theirs) = link.sheets(sides);
    [ours, theirs]
        .iter()
        .filter_map(|sheet| Some(sheet.matrix.quantiser()?.freedom))
        .max()
}

/// What the error of one link should be.
pub struct Expectation {
    quantisers: [Option<Quantiser>; 2],
    freedom: Option<Freedom>,
    /// The reference's largest magnitude, for a scale that many rows share.
    largest: f32,
    is_changed: bool,
}

impl Expectation {
    pub fn new(link: &Link, sides: &Sides, largest: f32) -> Self {
        let (ours, theirs) = link.sheets(sides);
        Self {
            quantisers: [ours.matrix.quantiser(), theirs.matrix.quantiser()],
            freedom: freedom_of(link, sides),
            largest,
            is_changed: link.change != Change::None,
        }
    }

    /// How many of the candidate's neighbours share a scale, where no other rows share it too.
    fn group(&self) -> Option<usize> {
        self.quantisers[1].map(|own| own.group()).filter(|&group| group > 1)
    }

    /// A value in FP8 has a bound of its own, so even one block with a wrong scale shows. Other formats go by rows.
    fn judged_length(&self, width: usize) -> usize {
        let is_value_by_value = self.quantisers.iter().flatten().all(|own| own.group() == 1);
        if self.freedom == Some(Freedom::Nearest) && is_value_by_value {
            limits::SHORTEST_JUDGED_ROW
        } else {
            width
        }
    }

    #[inline(always)]
    fn squared_error(&self, ours: &[f32], theirs: &[f32], sums: &Sums) -> f64 {
        let mut error = 0.0;
        // Beside quantisation, the rounding of a float is nothing.
        if self.freedom.is_none() {
            error += float_error(ours, theirs) + float_error(theirs, ours);
        }
        for quantiser in self.quantisers.iter().flatten() {
            error += quantiser.expected_error(ours, sums.rr as f32, self.largest);
        }
        // Adding 1 rounds even a small value at the size of 1.
        let magnitudes = sums.rr + if self.is_changed { sums.count as f64 } else { 0.0 };
        f64::from(error) + magnitudes * f64::from(f32::EPSILON).powi(2)
    }

    #[inline(always)]
    fn is_wrong_row(&self, row: &Sums) -> bool {
        let is_beyond = |share: f64, room: f64| row.dd > (share * share * row.rr).max(room * room * row.expected);
        let is_lost =
            row.count >= limits::SHORTEST_LOST_ROW && is_beyond(limits::LOST_ROW_ERROR, limits::LOST_ROW_ROOM);
        let least_share = match self.freedom {
            Some(Freedom::Calibrates) => return is_lost,
            Some(Freedom::Searched | Freedom::MayCalibrate) => limits::LEAST_ROW_ERROR,
            Some(Freedom::Nearest) | None => 0.0,
        };
        is_lost || (row.count >= limits::SHORTEST_JUDGED_ROW && is_beyond(least_share, limits::ROW_ROOM))
    }
}

/// Both sides are rows of `width` values, and `rows` has their numbers.
#[inline(always)]
pub fn add_tile(
    ours: &mut [f32],
    theirs: &mut [f32],
    width: usize,
    rows: &[usize],
    expectation: &Expectation,
    total: &mut Sums,
) {
    let length = expectation.judged_length(width);
    for (&row, (our_row, their_row)) in rows.iter().zip(ours.chunks_mut(width).zip(theirs.chunks_mut(width))) {
        for (ours, theirs) in our_row.chunks_mut(length).zip(their_row.chunks_mut(length)) {
            total.add(&sums_of_stretch(ours, theirs, row, expectation));
        }
    }
}

#[inline(always)]
fn sums_of_stretch(ours: &mut [f32], theirs: &mut [f32], row: usize, expectation: &Expectation) -> Sums {
    let mut sums = sums_of(ours, theirs);
    if !(sums.dd + sums.rr).is_finite() {
        let non_finite = clear_non_finite(ours, theirs);
        sums = Sums {
            non_finite,
            ..sums_of(ours, theirs)
        };
    }
    if sums.dd > 0.0 {
        sums.expected = expectation.squared_error(ours, theirs, &sums);
        if expectation.freedom >= Some(Freedom::MayCalibrate) {
            sums.dd_in_runs = squared_means_of_runs(ours, theirs);
            sums.worst_wrong_row = largest_lost_group(ours, theirs, expectation.group());
        }
        if expectation.is_wrong_row(&sums) {
            sums.worst_wrong_row = sums.worst_wrong_row.max(sums.dd / sums.count as f64);
        }
        sums.first_wrong_row = (sums.worst_wrong_row > 0.0).then_some(row);
    }
    sums
}

/// A group with a scale of its own keeps its largest value, however it is calibrated. This is the largest mean square
/// among the reference's groups that the candidate holds as zeros.
#[inline(always)]
fn largest_lost_group(ours: &[f32], theirs: &[f32], group: Option<usize>) -> f64 {
    let Some(group) = group else { return 0.0 };
    let mut largest = 0_f32;
    for (ours, theirs) in ours.chunks_exact(group).zip(theirs.chunks_exact(group)) {
        if theirs.iter().all(|&value| value == 0.0) {
            largest = largest.max(ours.iter().map(|value| value * value).sum());
        }
    }
    f64::from(largest) / group as f64
}

#[inline(always)]
fn squared_means_of_runs(ours: &[f32], theirs: &[f32]) -> f64 {
    let run = limits::RUN_OF_NEIGHBOURS;
    let mut total = 0.0;
    for (ours, theirs) in ours.chunks_exact(run).zip(theirs.chunks_exact(run)) {
        let sum: f32 = ours.iter().zip(theirs).map(|(ours, theirs)| theirs - ours).sum();
        total += sum * sum / run as f32;
    }
    f64::from(total)
}

#[inline(always)]
fn sums_of(ours: &[f32], theirs: &[f32]) -> Sums {
    let [mut rr, mut dd, mut dr, mut d] = [[0.0_f32; LANES]; 4];
    let ((our_chunks, our_rest), (their_chunks, their_rest)) = (ours.as_chunks::<LANES>(), theirs.as_chunks::<LANES>());
    let padded = |rest: &[f32]| std::array::from_fn::<f32, LANES, _>(|lane| rest.get(lane).copied().unwrap_or(0.0));
    let mut add = |ours: &[f32; LANES], theirs: &[f32; LANES]| {
        for lane in 0..LANES {
            let difference = theirs[lane] - ours[lane];
            rr[lane] += ours[lane] * ours[lane];
            dd[lane] += difference * difference;
            dr[lane] += difference * ours[lane];
            d[lane] += difference;
        }
    };
    add(&padded(our_rest), &padded(their_rest));
    for (ours, theirs) in our_chunks.iter().zip(their_chunks) {
        add(ours, theirs);
    }
    let [rr, dd, dr, d] = [rr, dd, dr, d].map(|lanes| f64::from(lanes.iter().sum::<f32>()));
    Sums {
        count: ours.len(),
        rr,
        dd,
        dr,
        d,
        ..Sums::default()
    }
}

/// Sets to 0 the values that would spoil a sum, and counts those in which the sides differ.
#[cold]
fn clear_non_finite(ours: &mut [f32], theirs: &mut [f32]) -> usize {
    const LARGEST_SUMMABLE: f32 = 1e15;
    let mut count = 0;
    for (ours, theirs) in ours.iter_mut().zip(theirs) {
        if !(ours.abs() < LARGEST_SUMMABLE && theirs.abs() < LARGEST_SUMMABLE) {
            count += usize::from(ours != theirs && !(ours.is_nan() && theirs.is_nan()));
            (*ours, *theirs) = (0.0, 0.0);
        }
    }
    count
}

/// Values that have passed through 16 bits stay on that grid, whatever they are stored as.
fn float_error(values: &[f32], other: &[f32]) -> f32 {
    let roundings: [fn(f32) -> f32; 2] = [
        |value| bf16::from_f32(value).to_f32(),
        |value| f16::from_f32(value).to_f32(),
    ];
    let on_its_grid = roundings
        .into_iter()
        .filter(|round| values.iter().all(|&value| round(value) == value));
    on_its_grid
        .map(|round| other.iter().map(|&value| (round(value) - value).powi(2)).sum::<f32>())
        .filter(|sum| sum.is_finite())
        .sum()
}
