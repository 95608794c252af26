//! Links the sheets whose names say where they belong. Their content has no say.

use std::collections::HashMap;

use super::link::{Change, Lines, Link};
use super::parts::{Key, Layout, Part};
use super::roles::without_prefixes;
use super::sheets::Sides;
use crate::checkpoint::Checkpoint;

#[derive(Default)]
pub struct Named {
    pub of_same_name: Vec<Link>,
    /// By the tables of names and of architectures.
    pub of_same_role: Vec<Link>,
    /// The reference's and the candidate's sheet, where their names bind them and their shapes do not fit.
    pub misshapen: Vec<(usize, usize)>,
}

struct Joiner<'a> {
    sides: &'a Sides,
    ours: Layout<'a>,
    theirs: Layout<'a>,
}

pub fn link_by_name(sides: &Sides, reference: &Checkpoint, candidate: &Checkpoint) -> Named {
    // Several architectures may share a type of model, so GGUF's own word goes first.
    let (first, second) = if candidate.settings.is_gguf() {
        (candidate, reference)
    } else {
        (reference, candidate)
    };
    let architecture = first.settings.architecture().or(second.settings.architecture());
    let joiner = Joiner {
        sides,
        ours: Layout::new(reference, &sides.reference, architecture, sides.sizes),
        theirs: Layout::new(candidate, &sides.candidate, architecture, sides.sizes),
    };
    let mut named = Named::default();
    let (ours_left, theirs_left) = joiner.link_same_names(&mut named);
    joiner.link_same_roles(&ours_left, &theirs_left, &mut named);
    named
}

impl Joiner<'_> {
    /// Returns the sheets of each side that are left.
    fn link_same_names(&self, named: &mut Named) -> (Vec<usize>, Vec<usize>) {
        let mut by_name: HashMap<(&str, usize), Vec<usize>> = HashMap::new();
        for (index, sheet) in self.sides.candidate.iter().enumerate() {
            by_name
                .entry((without_prefixes(&sheet.tensor), sheet.place_in_stack.unwrap_or(0)))
                .or_default()
                .push(index);
        }
        let (mut ours_left, mut is_taken) = (Vec::new(), vec![false; self.sides.candidate.len()]);
        for (index, ours) in self.sides.reference.iter().enumerate() {
            let name = (without_prefixes(&ours.tensor), ours.place_in_stack.unwrap_or(0));
            let namesakes = by_name.get(&name).map_or(&[][..], Vec::as_slice);
            let exact = namesakes
                .iter()
                .find(|&&other| self.sides.candidate[other].tensor == ours.tensor);
            let Some(&other) = exact.or(namesakes.first()) else {
                ours_left.push(index);
                continue;
            };
            is_taken[other] = true;
            let is_transposed = ours.is_flipped != self.sides.candidate[other].is_flipped;
            match Link::whole(self.sides, index, other, is_transposed) {
                Some(link) => named.of_same_name.push(self.with_change(link)),
                None => named.misshapen.push((index, other)),
            }
        }
        (
            ours_left,
            (0..is_taken.len()).filter(|&sheet| !is_taken[sheet]).collect(),
        )
    }

    fn link_same_roles(&self, ours: &[usize], theirs: &[usize], named: &mut Named) {
        let (our_counts, their_counts) = (self.ours.counts(), self.theirs.counts());
        let mut by_key: HashMap<Key, Vec<Part>> = HashMap::new();
        for &sheet in theirs {
            for part in self.theirs.parts_of(sheet, &our_counts) {
                by_key.entry(part.key).or_default().push(part);
            }
        }
        for &sheet in ours {
            for our_part in self.ours.parts_of(sheet, &their_counts) {
                for their_part in by_key.get(&our_part.key).into_iter().flatten() {
                    match self.link_parts(&our_part, their_part) {
                        Some(link) => named.of_same_role.push(self.with_change(link)),
                        None => named.misshapen.push((sheet, their_part.lines.sheet)),
                    }
                }
            }
        }
        named.misshapen.dedup();
    }

    /// Two whole sheets may differ in their number of rows or of columns. What is left over is then accounted for.
    fn link_parts(&self, ours: &Part, theirs: &Part) -> Option<Link> {
        let link = Link::new(ours.lines, theirs.lines, ours.count);
        let (our_sheet, their_sheet) = link.sheets(self.sides);
        let is_whole = |lines: Lines, count, all| lines.are_plain() && count == all;
        if is_whole(ours.lines, ours.count, our_sheet.lines(ours.lines.are_columns))
            && is_whole(theirs.lines, theirs.count, their_sheet.lines(theirs.lines.are_columns))
        {
            return Link::whole(self.sides, ours.lines.sheet, theirs.lines.sheet, link.is_transposed());
        }
        (ours.count == theirs.count && link.fits(self.sides)).then_some(link)
    }

    fn with_change(&self, link: Link) -> Link {
        let (ours, theirs) = (
            self.ours.change_of(link.reference.sheet),
            self.theirs.change_of(link.candidate.sheet),
        );
        Link {
            change: Change::between(ours, theirs),
            ..link
        }
    }
}
