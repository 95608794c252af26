//! Links the tensors of a port, whose names are its own.
//!
//! A family is the sheets of one role and shape, in the order of their layers and experts. A few of each family are
//! looked for by their content, which tells the candidate's family and the form. All of them are then linked to it by
//! their numbers. So layers that are out of order stay a fault, and the work grows only with the number of tensors.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use super::heads::in_either_orientation;
use super::link::{Lines, Link};
use super::sheets::{Sheet, Sides};
use super::{matrices, vectors};
use logitdiff_files::Result;

/// With this many, the sound ones still have the majority where two are faulty.
const SAMPLES: usize = 5;

struct Families {
    members: Vec<Vec<usize>>,
    /// The family of each sheet.
    of_sheet: HashMap<usize, usize>,
}

impl Families {
    fn new(sheets: &[Sheet], chosen: &[usize]) -> Self {
        let mut by_role: BTreeMap<(&str, [usize; 2]), Vec<usize>> = BTreeMap::new();
        for &sheet in chosen {
            by_role
                .entry((&sheets[sheet].name.role, sheets[sheet].shape()))
                .or_default()
                .push(sheet);
        }
        let members: Vec<Vec<usize>> = by_role.into_values().collect();
        let mut of_sheet = HashMap::new();
        for (family, sheets) in members.iter().enumerate() {
            of_sheet.extend(sheets.iter().map(|&sheet| (sheet, family)));
        }
        Self { members, of_sheet }
    }
}

struct Port<'a> {
    sides: &'a Sides,
    ours: Families,
    theirs: Families,
    /// Roles on either side whose numbers only count the tensors, as in `arr_17`.
    counters: BTreeSet<&'a str>,
    /// The number of the candidate's first layer, less that of the reference's.
    shift: i64,
}

/// `ours` and `theirs` are the sheets that no name has bound.
pub fn link_by_content(sides: &Sides, ours: &[usize], theirs: &[usize]) -> Result<Vec<Link>> {
    if ours.is_empty() || theirs.is_empty() {
        return Ok(Vec::new());
    }
    let mut counters = counters(&sides.candidate, &sides.reference);
    counters.extend(self::counters(&sides.reference, &sides.candidate));
    let port = Port {
        sides,
        ours: Families::new(&sides.reference, ours),
        theirs: Families::new(&sides.candidate, theirs),
        counters,
        shift: first_layer(&sides.candidate) - first_layer(&sides.reference),
    };
    let samples: Vec<usize> = port
        .ours
        .members
        .iter()
        .flat_map(|family| port.samples_of(family))
        .collect();
    let mut found: Vec<Vec<Link>> = vec![Vec::new(); port.ours.members.len()];
    for link in search(sides, &samples, theirs)? {
        found[port.ours.of_sheet[&link.reference.sheet]].push(link);
    }

    let (mut links, mut without_rule) = (Vec::new(), Vec::new());
    for (family, found) in port.ours.members.iter().zip(&found) {
        match port.link_family(family, found) {
            Some(own) => links.extend(own),
            None => without_rule.extend(family),
        }
    }
    let one_by_one = search(sides, &without_rule, &unlinked(theirs, &links))?;
    links.extend(port.in_order_of_numbers(one_by_one));
    port.link_by_shape(&mut links);
    Ok(links)
}

fn search(sides: &Sides, ours: &[usize], theirs: &[usize]) -> Result<Vec<Link>> {
    let mut links = matrices::find(sides, ours, theirs)?;
    links.extend(vectors::find(sides, ours, theirs)?);
    Ok(links)
}

fn unlinked(theirs: &[usize], links: &[Link]) -> Vec<usize> {
    let linked: BTreeSet<usize> = links.iter().map(|link| link.candidate.sheet).collect();
    theirs.iter().copied().filter(|sheet| !linked.contains(sheet)).collect()
}

fn first_layer(sheets: &[Sheet]) -> i64 {
    sheets
        .iter()
        .filter_map(|sheet| sheet.name.indices.first().copied())
        .min()
        .unwrap_or(0)
}

/// A counter's role holds both vectors and matrices, or far more numbers than the other side has layers.
fn counters<'a>(sheets: &'a [Sheet], others: &[Sheet]) -> BTreeSet<&'a str> {
    let layers: BTreeSet<i64> = others
        .iter()
        .filter_map(|sheet| sheet.name.indices.first().copied())
        .collect();
    let mut seen: BTreeMap<&str, (BTreeSet<i64>, BTreeSet<bool>)> = BTreeMap::new();
    for sheet in sheets {
        let (numbers, kinds) = seen.entry(&sheet.name.role).or_default();
        numbers.extend(sheet.name.indices.first());
        kinds.insert(sheet.is_vector());
    }
    seen.retain(|_, (numbers, kinds)| kinds.len() > 1 || numbers.len() > 2 * layers.len().max(1));
    seen.into_keys().collect()
}

impl Port<'_> {
    fn is_counter(&self, sheet: &Sheet) -> bool {
        self.counters.contains(sheet.name.role.as_str())
    }

    fn samples_of(&self, family: &[usize]) -> Vec<usize> {
        let mut samples: Vec<usize> = (0..SAMPLES)
            .map(|step| family[step * (family.len() - 1) / (SAMPLES - 1)])
            .collect();
        samples.dedup();
        samples
    }

    /// None where the samples give no rule that the numbers can follow.
    fn link_family(&self, family: &[usize], found: &[Link]) -> Option<Vec<Link>> {
        let has_counter = |link: &Link| self.is_counter(link.sheets(self.sides).1);
        if self.is_counter(&self.sides.reference[family[0]]) || found.iter().any(has_counter) {
            return None;
        }
        // A sheet that the candidate has split is in several pieces.
        let mut pieces: BTreeMap<usize, Vec<Link>> = BTreeMap::new();
        for link in found {
            pieces.entry(link.reference.first).or_default().push(*link);
        }
        if let Some(named) = self.link_by_kind(family, found) {
            pieces = BTreeMap::from([(0, vec![named])]);
        }
        let mut links = Vec::new();
        for found in pieces.values() {
            let rule = self.most_common(found);
            for (ours, theirs) in self.match_numbers(family, &rule, found)? {
                let reference = Lines {
                    sheet: ours,
                    ..rule.reference
                };
                links.push(Link {
                    reference,
                    candidate: Lines {
                        sheet: theirs,
                        ..rule.candidate
                    },
                    ..rule
                });
            }
        }
        Some(links)
    }

    /// The link whose form and family most of these have.
    fn most_common(&self, found: &[Link]) -> Link {
        let form_of = |link: &Link| {
            let mut form = *link;
            (form.reference.sheet, form.candidate.sheet) = (0, self.theirs.of_sheet[&link.candidate.sheet]);
            form
        };
        let votes = |link: &&Link| found.iter().filter(|other| form_of(other) == form_of(link)).count();
        *found.iter().rev().max_by_key(votes).expect("a piece has a link")
    }

    /// Even a port's own name may say what a tensor is, as `wq` does. It then binds, wherever the content was found.
    fn link_by_kind(&self, family: &[usize], found: &[Link]) -> Option<Link> {
        let ours = &self.sides.reference[family[0]];
        let is_akin = |sheet: &Sheet, siblings: usize| {
            (sheet.name.kind, sheet.name.is_bias(), sheet.size(), siblings)
                == (ours.name.kind, ours.name.is_bias(), ours.size(), family.len())
        };
        ours.name.kind?;
        only(
            self.ours
                .members
                .iter()
                .filter(|own| is_akin(&self.sides.reference[own[0]], own.len())),
        )?;
        let named = only(
            self.theirs
                .members
                .iter()
                .filter(|own| is_akin(&self.sides.candidate[own[0]], own.len())),
        )?;
        if found.is_empty() {
            return in_either_orientation(self.sides, family[0], named[0]);
        }
        let rule = self.most_common(found);
        let mut moved = Link {
            candidate: Lines {
                sheet: named[0],
                first: 0,
                spacing: None,
                ..rule.candidate
            },
            ..rule
        };
        if !moved.fits(self.sides) {
            moved = in_either_orientation(self.sides, family[0], named[0])?;
        }
        (self.theirs.of_sheet[&rule.candidate.sheet] != self.theirs.of_sheet[&named[0]]).then_some(moved)
    }

    /// Pairs each sheet of a family with the candidate's of the same numbers.
    fn match_numbers(&self, family: &[usize], rule: &Link, found: &[Link]) -> Option<Vec<(usize, usize)>> {
        let (ours, theirs) = rule.sheets(self.sides);
        // A further number before the layer's is part of the name, as in a stack that is called `wi_0`.
        let fixed = &theirs.name.indices[..theirs.name.indices.len().checked_sub(ours.name.indices.len())?];
        let mut members = self.theirs.members[self.theirs.of_sheet[&rule.candidate.sheet]].clone();
        members.retain(|&sheet| self.sides.candidate[sheet].name.indices.starts_with(fixed));
        // A port may count its layers in another way, such as each kind for itself, but it keeps their order.
        for members in [&members, &self.families_in_turn(rule, found)] {
            if members.len() == family.len() {
                return Some(family.iter().copied().zip(members.iter().copied()).collect());
            }
        }
        let mut by_numbers = HashMap::new();
        for &sheet in &members {
            let mut numbers = self.sides.candidate[sheet].name.indices[fixed.len()..].to_vec();
            *numbers.first_mut()? -= self.shift;
            by_numbers.insert(numbers, sheet);
        }
        let mut pairs = Vec::new();
        for &sheet in family {
            pairs.extend(
                by_numbers
                    .get(&self.sides.reference[sheet].name.indices)
                    .map(|&other| (sheet, other)),
            );
        }
        found
            .iter()
            .any(|link| pairs.contains(&(link.reference.sheet, link.candidate.sheet)))
            .then_some(pairs)
    }

    /// The members of all families of the rule's shape in which samples were found, as of dense and then sparse layers.
    fn families_in_turn(&self, rule: &Link, found: &[Link]) -> Vec<usize> {
        let mut found = found.to_vec();
        found.retain(|link| link.sheets(self.sides).1.shape() == rule.sheets(self.sides).1.shape());
        found.sort_by_key(|link| link.reference.sheet);
        let mut families: Vec<usize> = found
            .iter()
            .map(|link| self.theirs.of_sheet[&link.candidate.sheet])
            .collect();
        families.dedup();
        families
            .iter()
            .flat_map(|&family| self.theirs.members[family].clone())
            .collect()
    }

    /// Sheets that were found one by one must still lie in the order of their numbers, unless those only count.
    fn in_order_of_numbers(&self, found: Vec<Link>) -> Vec<Link> {
        let mut links = Vec::new();
        let mut by_families: BTreeMap<(usize, usize, usize, bool), Vec<Link>> = BTreeMap::new();
        for link in found {
            let (ours, theirs) = link.sheets(self.sides);
            if self.is_counter(ours) || self.is_counter(theirs) {
                links.push(link);
                continue;
            }
            let (our_family, their_family) = (
                self.ours.of_sheet[&link.reference.sheet],
                self.theirs.of_sheet[&link.candidate.sheet],
            );
            by_families
                .entry((our_family, their_family, link.count, link.candidate.are_columns))
                .or_default()
                .push(link);
        }
        for mut siblings in by_families.into_values() {
            let mut places: Vec<Lines> = siblings.iter().map(|link| link.candidate).collect();
            places.sort_by_key(|place| (place.sheet, place.first));
            siblings.sort_by_key(|link| (link.reference.sheet, link.reference.first));
            let in_order = siblings
                .into_iter()
                .zip(places)
                .map(|(link, candidate)| Link { candidate, ..link });
            links.extend(in_order.filter(|link| link.fits(self.sides)));
        }
        links
    }

    /// Outside the layers a tensor has no siblings. It goes with the one sheet of its size that is left there.
    fn link_by_shape(&self, links: &mut Vec<Link>) {
        let is_outer = |sheets: &[Sheet], family: &Vec<usize>| sheets[family[0]].name.is_outside_the_layers();
        let outer = self
            .theirs
            .members
            .iter()
            .filter(|family| is_outer(&self.sides.candidate, family));
        let theirs: Vec<usize> = outer.map(|family| family[0]).collect();
        for family in self
            .ours
            .members
            .iter()
            .filter(|family| is_outer(&self.sides.reference, family))
        {
            let ours = &self.sides.reference[family[0]];
            if links.iter().any(|link| link.reference.sheet == family[0]) {
                continue;
            }
            let is_akin = |sheet: &Sheet| sheet.size() == ours.size() && sheet.name.is_head() == ours.name.is_head();
            let free = unlinked(&theirs, links)
                .into_iter()
                .filter(|&sheet| is_akin(&self.sides.candidate[sheet]));
            links.extend(only(free).and_then(|free| in_either_orientation(self.sides, family[0], free)));
        }
    }
}

fn only<T>(mut items: impl Iterator<Item = T>) -> Option<T> {
    let first = items.next()?;
    items.next().is_none().then_some(first)
}
