//! Finds norms and biases by their content. Those of different layers point the same way, so it is distance that tells
//! them apart. They are small, and are never quantised.

use std::collections::HashSet;

use super::link::{Change, Lines, Link};
use super::sheets::{Sheet, Sides};
use crate::limits;
use logitdiff_core::internal::parallel::{cores, map_jobs};
use logitdiff_files::Result;

const COMPARED_VALUES: usize = 48;

struct Vector {
    sheet: usize,
    values: Vec<f32>,
}

fn vectors(sheets: &[Sheet], chosen: &[usize]) -> Result<Vec<Vector>> {
    let mut vectors = Vec::new();
    for &sheet in chosen.iter().filter(|&&sheet| sheets[sheet].is_vector()) {
        let values = sheets[sheet].read_lines(true, &[0], 0..sheets[sheet].size())?.remove(0);
        vectors.push(Vector { sheet, values });
    }
    Ok(vectors)
}

/// Looks for the vectors among the reference's sheets `ours` in the candidate's sheets `theirs`.
pub fn find(sides: &Sides, ours: &[usize], theirs: &[usize]) -> Result<Vec<Link>> {
    let mut ours = vectors(&sides.reference, ours)?;
    if ours.is_empty() {
        return Ok(Vec::new());
    }
    let mut theirs = vectors(&sides.candidate, theirs)?;
    let mut links = take_free(ranked(sides, &ours, &theirs, false)?);
    // What is left may be split.
    let ours_linked: HashSet<usize> = links.iter().map(|link| link.reference.sheet).collect();
    let theirs_linked: HashSet<usize> = links.iter().map(|link| link.candidate.sheet).collect();
    ours.retain(|own| !ours_linked.contains(&own.sheet));
    theirs.retain(|own| !theirs_linked.contains(&own.sheet));
    links.extend(take_free(ranked(sides, &theirs, &ours, true)?));
    Ok(links)
}

fn ranked(sides: &Sides, parts: &[Vector], wholes: &[Vector], in_reference: bool) -> Result<Vec<Vec<Link>>> {
    map_jobs(parts.iter().collect(), cores(), |part| {
        Ok(best_links(sides, part, wholes, in_reference))
    })
}

/// Fresh norms and biases are all alike, so each takes the best place that no other has taken.
fn take_free(choices: Vec<Vec<Link>>) -> Vec<Link> {
    let (mut links, mut ours_taken, mut theirs_taken) = (Vec::new(), HashSet::new(), HashSet::new());
    for choices in choices {
        let is_free = |link: &Link| !ours_taken.contains(&link.reference) && !theirs_taken.contains(&link.candidate);
        if let Some(link) = choices.into_iter().find(is_free) {
            ours_taken.insert(link.reference);
            theirs_taken.insert(link.candidate);
            links.push(link);
        }
    }
    links
}

/// The best first.
fn best_links(sides: &Sides, part: &Vector, wholes: &[Vector], in_reference: bool) -> Vec<Link> {
    const KEPT: usize = 16;
    let count = part.values.len();
    let mut found: Vec<(f32, Link)> = Vec::new();
    for whole in wholes.iter().filter(|whole| whole.values.len() >= count) {
        let (ours, theirs) = if in_reference { (whole, part) } else { (part, whole) };
        for first in starts(sides, count, whole.values.len()) {
            let (our_first, their_first) = if in_reference { (first, 0) } else { (0, first) };
            let (our_value, their_value) = (ours.values[our_first], theirs.values[their_first]);
            // The first value is in its place in every order.
            let is_near = |change: &Change| is_near(change.apply(our_value), their_value, our_value);
            let Some(change) = [Change::None, Change::PlusOne, Change::LessOne]
                .into_iter()
                .find(is_near)
            else {
                continue;
            };
            let lines = (
                Lines::new(ours.sheet, false, our_first),
                Lines::new(theirs.sheet, false, their_first),
            );
            let link = Link {
                change,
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
            link.change != Change::None,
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
    let after_heads = sides.starts_of_heads(length);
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
        let expected = link.change.apply(original);
        sum += is_near(expected, found, original).then(|| (expected - found).abs())?;
    }
    Some(sum)
}
