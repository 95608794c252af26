//! Cuts the links into jobs and tiles, and reads both sides of each tile.

use std::collections::HashMap;
use std::ops::Range;

use fearless_simd::{Level, dispatch};

use super::sums::{Expectation, Sums, add_tile};
use crate::checkpoint::{Grid, Tile, magnitude};
use crate::pairing::{Change, Link, Sheet, Sides};
use logitdiff_core::internal::parallel::{cores, for_each_job, map_jobs};
use logitdiff_core::internal::{Control, Progress};
use logitdiff_files::Result;

/// Rows that fit the cache, and a square that is read with few calls from either side.
const ROW_TILE_VALUES: usize = 1 << 15;
const SQUARE_TILE_SIDE: usize = 1024;
const VALUES_IN_A_JOB: usize = 1 << 23;
/// More than a head, so that every order of the lines shows.
const STARTING_LINES: usize = 300;

#[derive(Default)]
struct Tiles {
    ours: Tile,
    theirs: Tile,
    spare: Vec<f32>,
}

pub fn measure(sides: &Sides, links: &[Link], control: Control) -> Result<Vec<Sums>> {
    measure_up_to(usize::MAX, sides, links, control)
}

/// Only the first lines of each link, which is enough to rule most out.
pub fn measure_starts(sides: &Sides, links: &[Link]) -> Result<Vec<Sums>> {
    measure_up_to(STARTING_LINES, sides, links, Control::default())
}

fn measure_up_to(most_lines: usize, sides: &Sides, links: &[Link], control: Control) -> Result<Vec<Sums>> {
    let largest = largest_under_shared_scales(sides, links)?;
    let mut jobs: Vec<(usize, Range<usize>, Sums)> = Vec::new();
    for (index, link) in links.iter().enumerate() {
        let in_a_job = if needs_all_lines(sides, link) {
            link.count
        } else {
            (VALUES_IN_A_JOB / link.width(sides))
                .max(1)
                .next_multiple_of(SQUARE_TILE_SIDE)
        };
        for lines in pieces(0..link.count.min(most_lines), in_a_job) {
            jobs.push((index, lines, Sums::default()));
        }
    }
    let progress = Progress::new(control, jobs.len());
    for_each_job(
        jobs.iter_mut().collect(),
        cores(),
        |tiles: &mut Tiles, (index, lines, sums)| {
            let link = &links[*index];
            let largest = largest.get(&link.candidate.sheet).copied().unwrap_or(0.0);
            *sums = measure_lines(
                sides,
                link,
                lines.clone(),
                &Expectation::new(link, sides, largest),
                tiles,
            )?;
            progress.advance(1)
        },
    )?;
    let mut totals = vec![Sums::default(); links.len()];
    for (index, _, sums) in &jobs {
        totals[*index].add(sums);
    }
    Ok(totals)
}

/// For each of the candidate's sheets in which many rows share a scale, the reference's largest magnitude there.
fn largest_under_shared_scales(sides: &Sides, links: &[Link]) -> Result<HashMap<usize, f32>> {
    let shares_scales =
        |sheet: &Sheet| matches!(sheet.matrix.quantiser().map(|own| own.grid), Some(Grid::Shared { .. }));
    let mut chosen = links.to_vec();
    chosen.retain(|link| shares_scales(link.sheets(sides).0) || shares_scales(link.sheets(sides).1));
    let magnitudes = map_jobs(chosen.clone(), cores(), |link| largest_in(link.sheets(sides).0))?;
    let mut largest = HashMap::new();
    for (link, magnitude) in chosen.iter().zip(magnitudes) {
        let own: &mut f32 = largest.entry(link.candidate.sheet).or_default();
        *own = own.max(magnitude);
    }
    Ok(largest)
}

fn largest_in(sheet: &Sheet) -> Result<f32> {
    let ([rows, columns], mut tile, mut largest) = (sheet.shape(), Tile::default(), 0_f32);
    for rows in pieces(0..rows, ROW_TILE_VALUES.div_ceil(columns)) {
        tile.values.clear();
        sheet.matrix.read(rows, 0..columns, &mut tile)?;
        largest = largest.max(magnitude(&tile.values));
    }
    Ok(largest)
}

fn pieces(range: Range<usize>, length: usize) -> impl Iterator<Item = Range<usize>> {
    range
        .clone()
        .step_by(length)
        .map(move |start| start..range.end.min(start + length))
}

/// Whether a square tile would cut through the groups of values that share a scale.
fn needs_whole_rows(sides: &Sides, link: &Link) -> bool {
    let (ours, theirs) = link.sheets(sides);
    let quantisers = [ours.matrix.quantiser(), theirs.matrix.quantiser()];
    quantisers
        .iter()
        .flatten()
        .any(|own| !SQUARE_TILE_SIDE.is_multiple_of(own.group()))
}

fn needs_all_lines(sides: &Sides, link: &Link) -> bool {
    link.candidate.are_columns && needs_whole_rows(sides, link)
}

/// The stretches of lines, and along them, in which these lines of a link are best read.
pub fn tiles_of(sides: &Sides, link: &Link, lines: Range<usize>) -> Vec<(Range<usize>, Range<usize>)> {
    const SQUARE: usize = SQUARE_TILE_SIDE * SQUARE_TILE_SIDE;
    let width = link.width(sides);
    let (ours, theirs) = link.sheets(sides);
    let is_scattered = ours.matrix.may_be_scattered() || theirs.matrix.may_be_scattered();
    let (tall, wide) = if needs_all_lines(sides, link) {
        (link.count, SQUARE.div_ceil(link.count))
    } else if needs_whole_rows(sides, link) {
        (SQUARE.div_ceil(width), width)
    } else if link.reference.are_columns || link.candidate.are_columns || is_scattered {
        (SQUARE_TILE_SIDE, SQUARE_TILE_SIDE)
    } else {
        (ROW_TILE_VALUES.div_ceil(width), width)
    };
    let mut tiles = Vec::new();
    for lines in pieces(lines, tall) {
        tiles.extend(pieces(0..width, wide).map(|along| (lines.clone(), along)));
    }
    tiles
}

fn measure_lines(
    sides: &Sides,
    link: &Link,
    lines: Range<usize>,
    expectation: &Expectation,
    tiles: &mut Tiles,
) -> Result<Sums> {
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
        let (mut width, rows) = match link.candidate.are_columns {
            true => (lines.len(), along.clone().collect()),
            false => (along.len(), their_places),
        };
        if link.is_transposed() {
            transpose(&mut tiles.ours.values, width, &mut tiles.spare);
        }
        if link.change != Change::None {
            for value in &mut tiles.ours.values {
                *value = link.change.apply(*value);
            }
        }
        if ours.is_vector() {
            width = tiles.ours.values.len();
        }
        let (our_values, their_values) = (&mut tiles.ours.values, &mut tiles.theirs.values);
        dispatch!(Level::new(), _simd => add_tile(our_values, their_values, width, &rows, expectation, &mut total));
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
