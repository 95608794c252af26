//! Streams linked sheets in tiles, on all cores, and keeps a few sums of each link.

use std::ops::Range;

use fearless_simd::{Level, dispatch};
use half::{bf16, f16};

use super::checkpoint::{Rounding, Tile};
use super::pairing::{Link, Sides};
use crate::limits;
use logitdiff_core::internal::parallel::{cores, for_each_job};
use logitdiff_core::internal::{Control, Progress};
use logitdiff_files::Result;

/// Rows that fit the cache, and a square that is read with few calls from either side.
const ROW_TILE_VALUES: usize = 1 << 16;
const SQUARE_TILE_SIDE: usize = 1024;
const VALUES_IN_A_JOB: usize = 1 << 23;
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
    pub non_finite: usize,
    /// Of the candidate's rows as they are stored, those that are far beyond that by themselves.
    pub wrong_rows: usize,
    pub first_wrong_row: Option<usize>,
}

impl Sums {
    fn add(&mut self, other: &Self) {
        self.count += other.count;
        self.rr += other.rr;
        self.dd += other.dd;
        self.dr += other.dr;
        self.d += other.d;
        self.expected += other.expected;
        self.non_finite += other.non_finite;
        self.wrong_rows += other.wrong_rows;
        self.first_wrong_row = self.first_wrong_row.into_iter().chain(other.first_wrong_row).min();
    }
}

#[derive(Default)]
struct Tiles {
    ours: Tile,
    theirs: Tile,
    spare: Vec<f32>,
}

pub fn measure(sides: &Sides, links: &[Link], control: Control) -> Result<Vec<Sums>> {
    let mut jobs: Vec<(usize, Range<usize>, Sums)> = Vec::new();
    for (index, link) in links.iter().enumerate() {
        let lines = (VALUES_IN_A_JOB / link.width(sides))
            .max(1)
            .next_multiple_of(SQUARE_TILE_SIDE);
        jobs.extend(pieces(0..link.count, lines).map(|lines| (index, lines, Sums::default())));
    }
    let progress = Progress::new(control, jobs.len());
    for_each_job(
        jobs.iter_mut().collect(),
        cores(),
        |tiles: &mut Tiles, (index, lines, sums)| {
            *sums = measure_lines(sides, &links[*index], lines.clone(), tiles)?;
            progress.advance(1)
        },
    )?;
    let mut totals = vec![Sums::default(); links.len()];
    jobs.iter().for_each(|(index, _, sums)| totals[*index].add(sums));
    Ok(totals)
}

fn pieces(range: Range<usize>, length: usize) -> impl Iterator<Item = Range<usize>> {
    range
        .clone()
        .step_by(length)
        .map(move |start| start..range.end.min(start + length))
}

/// The stretches of lines, and along them, in which these lines of a link are best read.
pub fn tiles_of(sides: &Sides, link: &Link, lines: Range<usize>) -> Vec<(Range<usize>, Range<usize>)> {
    let width = link.width(sides);
    let (ours, theirs) = link.sheets(sides);
    // GPTQ and AWQ store a row's codes far apart.
    let is_scattered = [ours, theirs]
        .iter()
        .any(|sheet| matches!(sheet.matrix.rounding(), Rounding::Steps { .. }));
    let (tall, wide) = match link.reference.are_columns || link.candidate.are_columns || is_scattered {
        true => (SQUARE_TILE_SIDE, SQUARE_TILE_SIDE),
        false => ((ROW_TILE_VALUES / width).max(1), width),
    };
    pieces(lines, tall)
        .flat_map(|lines| pieces(0..width, wide).map(move |along| (lines.clone(), along)))
        .collect()
}

fn measure_lines(sides: &Sides, link: &Link, lines: Range<usize>, tiles: &mut Tiles) -> Result<Sums> {
    let (ours, theirs) = link.sheets(sides);
    let mut total = Sums::default();
    for (lines, along) in tiles_of(sides, link, lines) {
        let (our_places, their_places) = link.places(lines.clone());
        ours.read(link.reference.are_columns, &our_places, along.clone(), &mut tiles.ours)?;
        theirs.read(
            link.candidate.are_columns,
            &their_places,
            along.clone(),
            &mut tiles.theirs,
        )?;
        // From here on, a row is one of the candidate's, along which its blocks lie.
        let mut width = if link.candidate.are_columns {
            lines.len()
        } else {
            along.len()
        };
        if link.is_transposed() {
            for values in [&mut tiles.ours.values, &mut tiles.ours.steps] {
                transpose(values, width, &mut tiles.spare);
            }
        }
        if link.added != 0 {
            tiles
                .ours
                .values
                .iter_mut()
                .for_each(|value| *value += f32::from(link.added));
        }
        if ours.is_vector() {
            width = lines.len();
        }
        let formats = [ours.matrix.rounding(), theirs.matrix.rounding()];
        let row_of = |row| {
            if link.candidate.are_columns {
                along.start + row
            } else {
                their_places[row]
            }
        };
        dispatch!(Level::new(), _simd => measure_tile(tiles, width, formats, &row_of, &mut total));
    }
    Ok(total)
}

/// Turns a matrix of `rows` rows on its side.
fn transpose(values: &mut Vec<f32>, rows: usize, spare: &mut Vec<f32>) {
    const BLOCK: usize = 16;
    let columns = values.len() / rows;
    spare.resize(values.len(), 0.0);
    for block in pieces(0..rows, BLOCK) {
        for column in 0..columns {
            for row in block.clone() {
                spare[column * rows + row] = values[row * columns + column];
            }
        }
    }
    std::mem::swap(values, spare);
}

#[inline(always)]
fn measure_tile(
    tiles: &mut Tiles,
    width: usize,
    formats: [Rounding; 2],
    row_of: &dyn Fn(usize) -> usize,
    total: &mut Sums,
) {
    let Tiles { ours, theirs, .. } = tiles;
    for (row, (our_row, their_row)) in ours
        .values
        .chunks_mut(width)
        .zip(theirs.values.chunks_mut(width))
        .enumerate()
    {
        let mut sums = sums_of(our_row, their_row);
        if !(sums.dd + sums.rr).is_finite() {
            let non_finite = clear_non_finite(our_row, their_row);
            sums = Sums {
                non_finite,
                ..sums_of(our_row, their_row)
            };
        }
        if sums.dd > 0.0 {
            let steps = row * width..(row + 1) * width;
            let of_ours = expected_error(
                formats[0],
                our_row,
                ours.steps.get(steps.clone()),
                their_row,
                formats[1],
            );
            let of_theirs = expected_error(formats[1], their_row, theirs.steps.get(steps), our_row, formats[0]);
            sums.expected = f64::from(of_ours + of_theirs) + sums.rr * f64::from(f32::EPSILON).powi(2);
            let is_long = width >= limits::SHORTEST_JUDGED_ROW;
            let is_quantised = formats.iter().any(|format| !matches!(format, Rounding::Float));
            let least = if is_quantised {
                limits::LEAST_ROW_ERROR.powi(2) * sums.rr
            } else {
                0.0
            };
            if is_long && sums.dd > least.max(limits::ROW_ROOM.powi(2) * sums.expected) {
                (sums.wrong_rows, sums.first_wrong_row) = (1, Some(row_of(row)));
            }
        }
        total.add(&sums);
    }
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

/// The squared error that one side's format would add to the `other` side's values.
#[inline(always)]
fn expected_error(own: Rounding, values: &[f32], steps: Option<&[f32]>, other: &[f32], other_format: Rounding) -> f32 {
    match (own, other_format) {
        (Rounding::Blocks(format), _) => format.expected_error(other),
        (Rounding::Steps { .. }, _) => steps.unwrap_or_default().iter().map(|step| step * step).sum::<f32>() / 12.0,
        (Rounding::Float, Rounding::Float) => float_error(values, other),
        // Beside quantisation it is nothing.
        (Rounding::Float, _) => 0.0,
    }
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
