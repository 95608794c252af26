//! Finds matrices by their content.
//!
//! The start of a matrix's first line is its anchor. No convention moves that line within a tensor, and rounding
//! leaves its direction. Where an anchor is found, a few more lines tell the order and confirm the match.

use std::collections::{BTreeSet, HashMap, HashSet};

use super::link::{Lines, Link};
use super::sheets::{Sheet, Sides};
use crate::limits;
use logitdiff_core::internal::parallel::{cores, map_jobs};
use logitdiff_core::internal::stats;
use logitdiff_files::Result;

const ANCHOR_VALUES: usize = 64;
const MOST_STARTS: usize = 1024;
const TRIED_MATCHES: usize = 4;

struct Anchor {
    lines: Lines,
    /// Of unit length, or zero.
    direction: Vec<f32>,
}

/// Weights have outliers, in the same channels of every layer, so values are cut off before they are compared.
fn direction(mut values: Vec<f32>) -> Vec<f32> {
    values
        .iter_mut()
        .filter(|value| !value.is_finite())
        .for_each(|value| *value = 0.0);
    let most = 2.0 * values.iter().map(|value| value.abs()).sum::<f32>() / values.len() as f32;
    values
        .iter_mut()
        .for_each(|value| *value = (*value / most.max(f32::MIN_POSITIVE)).clamp(-1.0, 1.0));
    let length = dot(&values, &values).sqrt().max(f32::MIN_POSITIVE);
    values.iter_mut().for_each(|value| *value /= length);
    values
}

fn dot(ours: &[f32], theirs: &[f32]) -> f32 {
    ours.iter().zip(theirs).map(|(ours, theirs)| ours * theirs).sum()
}

/// Of a few values of each line, from `start` on.
fn directions(sheet: &Sheet, are_columns: bool, places: &[usize], start: usize) -> Result<Vec<Vec<f32>>> {
    let lines = sheet.read_lines(
        are_columns,
        places,
        start..sheet.width(are_columns).min(start + ANCHOR_VALUES),
    )?;
    Ok(lines.into_iter().map(direction).collect())
}

/// Those of the chosen sheets, at each line that `starts` gives for so many lines of such a width.
fn anchors(
    sheets: &[Sheet],
    chosen: &[usize],
    starts: impl Fn(usize, usize) -> Vec<usize> + Sync,
) -> Result<Vec<Anchor>> {
    let jobs = chosen
        .iter()
        .flat_map(|&sheet| [(sheet, false), (sheet, true)])
        .collect();
    let of_sheet = |(index, are_columns): (usize, bool)| {
        let sheet = &sheets[index];
        let starts = starts(sheet.lines(are_columns), sheet.width(are_columns));
        let mut anchors = Vec::new();
        if !starts.is_empty() {
            for (&first, direction) in starts.iter().zip(directions(sheet, are_columns, &starts, 0)?) {
                anchors.push(Anchor {
                    lines: Lines::new(index, are_columns, first),
                    direction,
                });
            }
        }
        Ok(anchors)
    };
    Ok(map_jobs(jobs, cores(), of_sheet)?.into_iter().flatten().collect())
}

/// One side's sheets, looked for in the other's.
struct Search<'a> {
    sides: &'a Sides,
    /// Whether it is the candidate's that are looked for.
    in_reference: bool,
}

/// Looks for the matrices among the reference's sheets `ours` in the candidate's sheets `theirs`.
pub fn find(sides: &Sides, ours: &[usize], theirs: &[usize]) -> Result<Vec<Link>> {
    let forward = Search {
        sides,
        in_reference: false,
    };
    let backward = Search {
        sides,
        in_reference: true,
    };
    let ours_left = |links: &[Link]| left_over(&sides.reference, ours, links.iter().map(|link| link.reference.sheet));
    let theirs_left =
        |links: &[Link]| left_over(&sides.candidate, theirs, links.iter().map(|link| link.candidate.sheet));
    let mut links = forward.run(&ours_left(&[]), &theirs_left(&[]), false)?;
    // What is left may be fused or padded, and after that split or cut.
    links.extend(forward.run(&ours_left(&links), &theirs_left(&links), true)?);
    links.extend(backward.run(&theirs_left(&links), &ours_left(&links), true)?);
    Ok(links)
}

fn left_over(sheets: &[Sheet], chosen: &[usize], linked: impl Iterator<Item = usize>) -> Vec<usize> {
    let linked: HashSet<usize> = linked.collect();
    let is_left = |sheet: &usize| !sheets[*sheet].is_vector() && !linked.contains(sheet);
    chosen.iter().copied().filter(is_left).collect()
}

impl Search<'_> {
    fn parts_and_wholes(&self) -> (&[Sheet], &[Sheet]) {
        let Sides {
            reference, candidate, ..
        } = self.sides;
        if self.in_reference {
            (candidate, reference)
        } else {
            (reference, candidate)
        }
    }

    /// With `inside`, each part is looked for in larger sheets, and otherwise in those of its own size.
    fn run(&self, parts: &[usize], wholes: &[usize], inside: bool) -> Result<Vec<Link>> {
        if parts.is_empty() || wholes.is_empty() {
            return Ok(Vec::new());
        }
        let (part_sheets, whole_sheets) = self.parts_and_wholes();
        // For each width, how many lines the parts of that width have.
        let mut sizes: HashMap<usize, BTreeSet<usize>> = HashMap::new();
        for &part in parts {
            let [rows, columns] = part_sheets[part].shape();
            sizes.entry(columns).or_default().insert(rows);
            sizes.entry(rows).or_default().insert(columns);
        }
        let places = anchors(whole_sheets, wholes, |lines, width| match sizes.get(&width) {
            Some(sizes) if inside => self.starts(lines, sizes),
            Some(sizes) if sizes.contains(&lines) => vec![0],
            _ => Vec::new(),
        })?;
        let own = anchors(part_sheets, parts, |_, _| vec![0])?;
        let found = map_jobs(own.chunks(2).collect(), cores(), |own| {
            self.best_link(own, &places, inside)
        })?;
        Ok(found.into_iter().flatten().collect())
    }

    /// Where a part may start among so many lines: after whole parts, after whole heads, or on the second line.
    fn starts(&self, lines: usize, sizes: &BTreeSet<usize>) -> Vec<usize> {
        let mut starts = BTreeSet::new();
        for &size in sizes.range(lines.div_ceil(MOST_STARTS).min(lines)..lines) {
            for start in (0..lines).step_by(size) {
                starts.extend([start, lines.saturating_sub(start + size)]);
            }
        }
        if !starts.is_empty() {
            starts.insert(1);
            starts.extend(self.sides.starts_of_heads(lines));
        }
        starts.into_iter().collect()
    }

    fn best_link(&self, own: &[Anchor], places: &[Anchor], inside: bool) -> Result<Option<Link>> {
        let (parts, wholes) = self.parts_and_wholes();
        let mut matches: Vec<(f32, Link)> = Vec::new();
        for anchor in own {
            let part = &parts[anchor.lines.sheet];
            let (count, width) = (
                part.lines(anchor.lines.are_columns),
                part.width(anchor.lines.are_columns),
            );
            for place in places {
                let whole = &wholes[place.lines.sheet];
                let lines = whole.lines(place.lines.are_columns);
                let fits = whole.width(place.lines.are_columns) == width
                    && if inside { lines > count } else { lines == count };
                let likeness = if fits {
                    dot(&anchor.direction, &place.direction)
                } else {
                    0.0
                };
                if likeness > limits::LIKE_LINES {
                    let (ours, theirs) = if self.in_reference {
                        (place, anchor)
                    } else {
                        (anchor, place)
                    };
                    matches.push((likeness, Link::new(ours.lines, theirs.lines, count)));
                }
            }
        }
        matches.sort_by(|(a, _), (b, _)| b.total_cmp(a));
        let mut best: Option<(f32, Link)> = None;
        for (_, link) in matches.into_iter().take(TRIED_MATCHES) {
            for link in [link]
                .into_iter()
                .filter(|link| link.fits(self.sides))
                .chain(link.reorderings(self.sides, self.in_reference))
            {
                let score = self.score(&link)?;
                if score > best.map_or(limits::LIKE_LINES, |(best, _)| best) {
                    best = Some((score, link));
                }
                if score > limits::SURELY_LIKE_LINES {
                    break;
                }
            }
        }
        Ok(best.map(|(_, link)| by_rows(link, self.sides)))
    }

    /// The mean likeness of a few lines that every order moves differently.
    fn score(&self, link: &Link) -> Result<f32> {
        let count = link.count;
        let lines = [
            1,
            2,
            5,
            count / 3,
            count / 2 + 1,
            count * 2 / 3,
            count.saturating_sub(2),
        ];
        let (ours, theirs) = link.places(lines.into_iter().map(|line| line.min(count - 1)));
        let (our_sheet, their_sheet) = link.sheets(self.sides);
        // Away from the anchor, since an order that moves the other axis leaves its start alone.
        let start = link.width(self.sides).saturating_sub(ANCHOR_VALUES) / 2;
        let ours = directions(our_sheet, link.reference.are_columns, &ours, start)?;
        let theirs = directions(their_sheet, link.candidate.are_columns, &theirs, start)?;
        let filled = ours.iter().zip(&theirs).filter(|(ours, _)| dot(ours, ours) > 0.0);
        let likeness = stats::mean(filled.map(|(ours, theirs)| dot(ours, theirs))).unwrap_or(0.0);
        // Of two copies, as of tied embeddings, each goes with its own kind.
        let is_akin = our_sheet.name.is_head() == their_sheet.name.is_head()
            && our_sheet.name.layer() == their_sheet.name.layer();
        Ok(likeness + if is_akin { limits::AKIN_BONUS } else { 0.0 })
    }
}

/// Two whole sheets in one order match by rows and by columns alike, and are always linked by the reference's rows.
fn by_rows(link: Link, sides: &Sides) -> Link {
    let (ours, theirs) = link.sheets(sides);
    let whole = Link::whole(sides, link.reference.sheet, link.candidate.sheet, link.is_transposed());
    whole
        .filter(|_| link.reference.are_plain() && link.candidate.are_plain() && ours.size() == theirs.size())
        .unwrap_or(link)
}
