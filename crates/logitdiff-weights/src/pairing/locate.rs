//! Where else the values of a faulty pair may be. This only names a fault, and never excuses one.
//!
//! A sketch is 64 bits that say whether each of the first values is above the next. Rounding, a factor and an offset
//! leave most of them, and unrelated values agree in half.

use std::collections::HashMap;

use super::link::{Lines, Link, Order};
use super::sheets::{Sheet, Sides};
use logitdiff_core::internal::parallel::{cores, map_jobs};
use logitdiff_files::Result;

const SKETCHED_VALUES: usize = 65;
const TRIED_PLACES: usize = 3;

/// For each of `lost`, the links to try. They lead to its own place in another form, to the place of one of `faulty`,
/// or to one of the candidate's `spare` sheets.
pub fn other_places(sides: &Sides, lost: &[Link], faulty: &[Link], spare: &[usize]) -> Result<Vec<Vec<Link>>> {
    let mut places: Vec<(Lines, usize)> = faulty.iter().map(|link| (link.candidate, link.count)).collect();
    places.extend(
        spare
            .iter()
            .map(|&sheet| (Lines::new(sheet, false, 0), sides.candidate[sheet].lines(false))),
    );
    let sketches = map_jobs(places.clone(), cores(), |(lines, count)| {
        sketch(&sides.candidate[lines.sheet], lines, count)
    })?;
    let mut by_shape: HashMap<(usize, usize), Vec<(u64, Lines)>> = HashMap::new();
    for ((lines, count), sketch) in places.into_iter().zip(sketches) {
        let width = sides.candidate[lines.sheet].width(lines.are_columns);
        by_shape.entry((count, width)).or_default().push((sketch, lines));
    }
    map_jobs(lost.to_vec(), cores(), |link| {
        let own = sketch(link.sheets(sides).0, link.reference, link.count)?;
        let mut links = other_forms(sides, link);
        for candidate in nearest(own, &by_shape[&(link.count, link.width(sides))], link.candidate) {
            links.extend([
                Link { candidate, ..link },
                Link { candidate, ..link }.in_order(link.candidate.order),
            ]);
        }
        links.dedup();
        links.retain(|other| *other != link && other.fits(sides));
        Ok(links)
    })
}

fn other_forms(sides: &Sides, link: Link) -> Vec<Link> {
    let mut transposed = link;
    transposed.candidate.are_columns = !link.candidate.are_columns;
    let mut forms = vec![transposed, transposed.in_order(Order::Same), link.in_order(Order::Same)];
    if let Some(head) = sides.sizes.head {
        forms.extend([Order::ToNeighbours(head), Order::ToHalves(head)].map(|order| link.in_order(order)));
    }
    forms
}

fn nearest(own: u64, places: &[(u64, Lines)], except: Lines) -> Vec<Lines> {
    let mut nearest: Vec<(u32, Lines)> = Vec::new();
    for &(sketch, lines) in places {
        let distance = (own ^ sketch).count_ones();
        if (nearest.len() < TRIED_PLACES || distance < nearest[TRIED_PLACES - 1].0) && lines != except {
            nearest.insert(
                nearest.partition_point(|&(other, _)| other <= distance),
                (distance, lines),
            );
            nearest.truncate(TRIED_PLACES);
        }
    }
    nearest.into_iter().map(|(_, lines)| lines).collect()
}

fn sketch(sheet: &Sheet, lines: Lines, count: usize) -> Result<u64> {
    let along = sheet.width(lines.are_columns).min(SKETCHED_VALUES);
    let needed = count.min((SKETCHED_VALUES / along).max(1));
    let places: Vec<usize> = (0..needed).map(|line| lines.place_of(line, count)).collect();
    let values = sheet.read_lines(lines.are_columns, &places, 0..along)?.concat();
    let mut bits = 0;
    for neighbours in values.windows(2) {
        bits = bits << 1 | u64::from(neighbours[0] > neighbours[1]);
    }
    Ok(bits)
}
