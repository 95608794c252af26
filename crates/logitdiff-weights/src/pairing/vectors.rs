//! Finds norms and biases by their content. Those of different layers point the same way, so it is distance that tells
//! them apart. They are small, and are never quantised.

use super::link::{Lines, Link};
use super::sheets::{Sheet, Sides};
use crate::limits;
use logitdiff_core::internal::parallel::{cores, map_jobs};
use logitdiff_files::Result;

const COMPARED_VALUES: usize = 48;

struct Vector {
    sheet: usize,
    values: Vec<f32>,
}

fn vectors(sheets: &[Sheet]) -> Result<Vec<Vector>> {
    let chosen = sheets.iter().enumerate().filter(|(_, sheet)| sheet.is_vector());
    let read = |(index, sheet): (usize, &Sheet)| {
        Ok(Vector {
            sheet: index,
            values: sheet.read_lines(true, &[0], 0..sheet.size())?.remove(0),
        })
    };
    chosen.map(read).collect()
}

pub fn find(sides: &Sides) -> Result<Vec<Link>> {
    let (ours, theirs) = (vectors(&sides.reference)?, vectors(&sides.candidate)?);
    let ranked = |ours: &[&Vector], theirs: &[&Vector], in_reference: bool| {
        let (parts, wholes) = if in_reference { (theirs, ours) } else { (ours, theirs) };
        map_jobs(parts.to_vec(), cores(), |part| {
            Ok(best_links(sides, part, wholes, in_reference))
        })
    };
    let mut links = Vec::new();
    take_free(
        &mut links,
        ranked(&Vec::from_iter(&ours), &Vec::from_iter(&theirs), false)?,
    );
    let ours_left: Vec<&Vector> = ours
        .iter()
        .filter(|own| links.iter().all(|link| link.reference.sheet != own.sheet))
        .collect();
    let theirs_left: Vec<&Vector> = theirs
        .iter()
        .filter(|own| links.iter().all(|link| link.candidate.sheet != own.sheet))
        .collect();
    take_free(&mut links, ranked(&ours_left, &theirs_left, true)?);
    Ok(links)
}

/// Fresh norms and biases are all alike, so each takes the best place that no other has taken.
fn take_free(links: &mut Vec<Link>, choices: Vec<Vec<Link>>) {
    for choices in choices {
        let is_free = |link: &Link| {
            links
                .iter()
                .all(|taken| taken.candidate != link.candidate && taken.reference != link.reference)
        };
        links.extend(choices.into_iter().find(is_free));
    }
}

/// The best first.
fn best_links(sides: &Sides, part: &Vector, wholes: &[&Vector], in_reference: bool) -> Vec<Link> {
    const KEPT: usize = 16;
    let count = part.values.len();
    let mut found: Vec<(f32, Link)> = Vec::new();
    for &whole in wholes.iter().filter(|whole| whole.values.len() >= count) {
        let (ours, theirs) = if in_reference { (whole, part) } else { (part, whole) };
        for first in starts(sides, count, whole.values.len()) {
            let (our_first, their_first) = if in_reference { (first, 0) } else { (0, first) };
            let (our_value, their_value) = (ours.values[our_first], theirs.values[their_first]);
            // The first value is in its place in every order.
            let is_near = |added: &i8| is_near(our_value + f32::from(*added), their_value, our_value);
            let Some(added) = [0, 1, -1].into_iter().find(is_near) else {
                continue;
            };
            let lines = (
                Lines::new(ours.sheet, false, our_first),
                Lines::new(theirs.sheet, false, their_first),
            );
            let link = Link {
                added,
                ..Link::new(lines.0, lines.1, count)
            };
            let links = [link]
                .into_iter()
                .filter(|link| link.fits(sides))
                .chain(link.reorderings(sides, in_reference));
            found.extend(
                links
                    .filter_map(|link| Some((distance(&link, ours, theirs)?, link)))
                    .take(1),
            );
        }
    }
    let rank = |&(distance, link): &(f32, Link)| {
        let (ours, theirs) = link.sheets(sides);
        let (is_other_layer, is_other_kind) = (
            ours.name.layer() != theirs.name.layer(),
            ours.name.kind != theirs.name.kind,
        );
        (
            distance.to_bits(),
            link.added != 0,
            is_other_layer,
            ours.size() != theirs.size(),
            ours.tensor != theirs.tensor,
            is_other_kind,
        )
    };
    found.sort_by_key(rank);
    found.into_iter().take(KEPT).map(|(_, link)| link).collect()
}

fn starts(sides: &Sides, count: usize, length: usize) -> Vec<usize> {
    let after_parts = (0..=length - count)
        .step_by(count)
        .flat_map(|start| [start, length - count - start]);
    let after_heads = sides
        .head_size
        .into_iter()
        .flat_map(|head| (0..length).step_by(head).take(2 + sides.heads_in_a_group));
    let mut starts: Vec<usize> = if length == count {
        vec![0]
    } else {
        after_parts.chain(after_heads).chain([1]).collect()
    };
    starts.sort_unstable();
    starts.dedup();
    starts
}

/// Within a rounding to bf16, of the value before or after anything was added.
fn is_near(expected: f32, found: f32, original: f32) -> bool {
    (expected - found).abs() <= limits::LIKE_VALUES * expected.abs().max(original.abs()) + f32::EPSILON
}

/// None unless every compared value is near.
fn distance(link: &Link, ours: &Vector, theirs: &Vector) -> Option<f32> {
    let (our_places, their_places) = link.places((0..link.count).step_by((link.count / COMPARED_VALUES) | 1));
    let mut sum = 0.0;
    for (our_place, their_place) in our_places.into_iter().zip(their_places) {
        let (original, found) = (ours.values[our_place], theirs.values[their_place]);
        let expected = original + f32::from(link.added);
        sum += is_near(expected, found, original).then(|| (expected - found).abs())?;
    }
    Some(sum)
}
