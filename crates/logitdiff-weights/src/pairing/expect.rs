//! Where each tensor should be. Content alone would excuse any mix-up, so a tensor is held to the place that its name
//! or most of its siblings give it, and to the conventions that its format demands.

use std::collections::{BTreeMap, HashMap, HashSet};

use super::conventions;
use super::link::{Lines, Link};
use super::sheets::{Sheet, Sides};
use super::{matrices, vectors};
use crate::checkpoint::Checkpoint;
use logitdiff_files::Result;

pub struct Pairing {
    pub sides: Sides,
    pub pairs: Vec<Pair>,
    /// The sheets of each side that are in no pair.
    pub missing: Vec<usize>,
    pub extra: Vec<usize>,
}

pub struct Pair {
    pub expected: Link,
    /// Where its content was seen, if that is elsewhere.
    pub found: Option<Link>,
}

/// A link that is told by its sheets' roles, so that it can be carried over to a sibling.
#[derive(Clone, PartialEq, Eq, Hash)]
struct Rule<'a> {
    /// With both sheets set to 0.
    link: Link,
    role: &'a str,
    /// The candidate's indices minus the reference's.
    shifts: Vec<i64>,
}

pub fn pair(reference: &Checkpoint, candidate: &Checkpoint) -> Result<Pairing> {
    let sides = Sides::new(reference, candidate)?;
    let mut found: Vec<Vec<Link>> = vec![Vec::new(); sides.reference.len()];
    for link in matrices::find(&sides)?.into_iter().chain(vectors::find(&sides)?) {
        found[link.reference.sheet].push(link);
    }
    let mut expected = by_siblings(&sides, &found);
    let shares_names = by_names(&sides, &mut expected);
    by_shape(&sides, &mut expected);
    let mut expected = expected.concat();
    conventions::demand(
        &mut expected,
        &sides,
        &conventions::Formats::new(reference, candidate, shares_names),
    );
    expected.extend(second_copy(&sides, &expected));

    let pair_of = |&expected: &Link| {
        let is_same_piece = |link: &&Link| link.reference.first == expected.reference.first;
        let found = found[expected.reference.sheet].iter().find(is_same_piece).copied();
        Pair {
            expected,
            found: found.filter(|&found| found != expected),
        }
    };
    Ok(Pairing {
        pairs: expected.iter().map(pair_of).collect(),
        missing: unlinked(sides.reference.len(), expected.iter().map(|link| link.reference.sheet)),
        extra: unlinked(sides.candidate.len(), expected.iter().map(|link| link.candidate.sheet)),
        sides,
    })
}

fn unlinked(sheets: usize, linked: impl Iterator<Item = usize>) -> Vec<usize> {
    let linked: HashSet<usize> = linked.collect();
    (0..sheets).filter(|sheet| !linked.contains(sheet)).collect()
}

impl<'a> Rule<'a> {
    fn of(link: &Link, sides: &'a Sides) -> Option<Self> {
        let (ours, theirs) = link.sheets(sides);
        let (our_indices, their_indices) = (&ours.name.indices, &theirs.name.indices);
        let link = Link {
            reference: Lines {
                sheet: 0,
                ..link.reference
            },
            candidate: Lines {
                sheet: 0,
                ..link.candidate
            },
            ..*link
        };
        let shifts = their_indices
            .iter()
            .zip(our_indices)
            .map(|(theirs, ours)| theirs - ours)
            .collect();
        (our_indices.len() == their_indices.len()).then_some(Self {
            link,
            role: &theirs.name.role,
            shifts,
        })
    }

    fn link_of(&self, sheet: usize, sides: &Sides, by_role: &HashMap<(&str, &[i64]), usize>) -> Option<Link> {
        let own = &sides.reference[sheet].name.indices;
        let indices: Vec<i64> = own.iter().zip(&self.shifts).map(|(own, shift)| own + shift).collect();
        let mut link = self.link;
        (link.reference.sheet, link.candidate.sheet) = (sheet, *by_role.get(&(self.role, &indices[..]))?);
        // Siblings may differ in size, as the experts of different layers can.
        let is_whole = |lines: Lines, sheet: &Sheet| lines.first > 0 || link.count * 2 > sheet.lines(lines.are_columns);
        let (ours, theirs) = link.sheets(sides);
        Some(link)
            .filter(|link| link.fits(sides) && (is_whole(link.reference, ours) || is_whole(link.candidate, theirs)))
    }
}

/// Each sheet's links, by the rules that most of its siblings follow, or else as they were found.
fn by_siblings(sides: &Sides, found: &[Vec<Link>]) -> Vec<Vec<Link>> {
    let by_role: HashMap<(&str, &[i64]), usize> = sides
        .candidate
        .iter()
        .enumerate()
        .map(|(index, sheet)| ((&*sheet.name.role, &sheet.name.indices[..]), index))
        .collect();
    let mut families: BTreeMap<(&str, [usize; 2]), Vec<usize>> = BTreeMap::new();
    for (index, sheet) in sides.reference.iter().enumerate() {
        families
            .entry((&sheet.name.role, [sheet.matrix.rows, sheet.matrix.columns]))
            .or_default()
            .push(index);
    }
    // A role of several shapes is only a counter, as in `arr_17`, and its numbers agree by chance.
    let mut sizes: HashMap<&str, HashSet<usize>> = HashMap::new();
    sides
        .candidate
        .iter()
        .for_each(|sheet| _ = sizes.entry(&sheet.name.role).or_default().insert(sheet.size()));
    let is_meant = |rule: &Rule| sizes[rule.role].len() == 1 || rule.shifts.iter().all(|&shift| shift == 0);
    let mut expected = found.to_vec();
    for siblings in families.values() {
        let mut votes: HashMap<Rule, usize> = HashMap::new();
        for rule in siblings
            .iter()
            .flat_map(|&sheet| &found[sheet])
            .filter_map(|link| Rule::of(link, sides))
            .filter(is_meant)
        {
            *votes.entry(rule).or_default() += 1;
        }
        let rules = prevailing(&votes, siblings.len());
        for &sheet in siblings {
            for link in rules.iter().filter_map(|rule| rule.link_of(sheet, sides, &by_role)) {
                let is_other_piece = |own: &Link| own.reference.first != link.reference.first;
                expected[sheet].retain(is_other_piece);
                expected[sheet].push(link);
            }
        }
    }
    expected
}

/// The rules that at least half of the siblings follow, and more than follow any other for the same lines.
fn prevailing<'a>(votes: &'a HashMap<Rule, usize>, siblings: usize) -> Vec<&'a Rule<'a>> {
    let prevails = |&(rule, &own): &(&Rule, &usize)| {
        let is_rival = |other: &Rule| other != rule && other.link.reference.first == rule.link.reference.first;
        2 * own >= siblings.max(3) && votes.iter().all(|(other, &theirs)| !is_rival(other) || theirs < own)
    };
    let mut rules: Vec<&Rule> = votes.iter().filter(prevails).map(|(rule, _)| rule).collect();
    rules.sort_by_key(|rule| rule.link.reference.first);
    rules
}

/// A tensor must be under its own name, or under one that means the same. Returns whether most names are shared.
fn by_names(sides: &Sides, expected: &mut [Vec<Link>]) -> bool {
    let by_name: HashMap<(&str, Option<usize>), usize> = sides
        .candidate
        .iter()
        .enumerate()
        .map(|(index, sheet)| ((&*sheet.tensor, sheet.place_in_stack), index))
        .collect();
    let mut shared = 0;
    for (sheet, ours) in sides.reference.iter().enumerate() {
        let own = expected[sheet].first().copied();
        let namesake = by_name.get(&(&*ours.tensor, ours.place_in_stack)).copied();
        shared += usize::from(namesake.is_some());
        let Some(named) = namesake.or_else(|| of_its_kind(sides, ours, own)) else {
            continue;
        };
        if own.is_none_or(|own| own.candidate.sheet != named) {
            let is_transposed = own.is_some_and(|own| own.is_transposed());
            let orientations = [is_transposed, !is_transposed].into_iter();
            let whole = orientations.filter_map(|is_transposed| Link::whole(sides, sheet, named, is_transposed));
            expected[sheet] =
                Vec::from_iter(whole.min_by_key(|link| std::cmp::Reverse(link.count * link.width(sides))));
        }
    }
    2 * shared > sides.reference.len()
}

/// The candidate's one sheet of the same kind, layer and size, unless the sheet is linked to one that may be it.
fn of_its_kind(sides: &Sides, ours: &Sheet, link: Option<Link>) -> Option<usize> {
    let kind = ours.name.kind?;
    let linked = link.map(|link| link.sheets(sides).1);
    if linked.is_some_and(|theirs| theirs.name.kind.is_none_or(|own| own == kind) || theirs.size() != ours.size()) {
        return None;
    }
    let indices = &linked.unwrap_or(ours).name.indices;
    let is_akin = |theirs: &Sheet| {
        theirs.name.kind == Some(kind) && &theirs.name.indices == indices && theirs.size() == ours.size()
    };
    only((0..sides.candidate.len()).filter(|&sheet| is_akin(&sides.candidate[sheet])))
}

fn only<T>(mut items: impl Iterator<Item = T>) -> Option<T> {
    items.next().filter(|_| items.next().is_none())
}

/// Outside the layers a tensor has no siblings. It goes with the one sheet of its size that is left there.
fn by_shape(sides: &Sides, expected: &mut [Vec<Link>]) {
    for (sheet, ours) in sides
        .reference
        .iter()
        .enumerate()
        .filter(|(_, ours)| ours.name.indices.is_empty())
    {
        if !expected[sheet].is_empty() {
            continue;
        }
        let mut free = unlinked(
            sides.candidate.len(),
            expected.iter().flatten().map(|link| link.candidate.sheet),
        );
        free.retain(|&free| {
            let theirs = &sides.candidate[free];
            theirs.name.indices.is_empty()
                && theirs.size() == ours.size()
                && theirs.name.is_head() == ours.name.is_head()
        });
        let whole = |free| Link::whole(sides, sheet, free, false).or_else(|| Link::whole(sides, sheet, free, true));
        expected[sheet].extend(only(free.into_iter()).and_then(whole));
    }
}

/// A head of the candidate's own, where the reference ties its head to the embeddings.
fn second_copy(sides: &Sides, expected: &[Link]) -> Option<Link> {
    if sides.reference.iter().any(|sheet| sheet.name.is_head()) {
        return None;
    }
    let outer = expected
        .iter()
        .filter(|link| link.sheets(sides).0.name.indices.is_empty());
    let embedding = outer.max_by_key(|link| link.sheets(sides).0.size())?;
    let size = embedding.sheets(sides).1.size();
    let mut free = unlinked(sides.candidate.len(), expected.iter().map(|link| link.candidate.sheet)).into_iter();
    let copy =
        free.find(|&free| sides.candidate[free].size() == size && sides.candidate[free].name.indices.is_empty())?;
    [false, true]
        .into_iter()
        .find_map(|is_transposed| Link::whole(sides, embedding.reference.sheet, copy, is_transposed))
}
