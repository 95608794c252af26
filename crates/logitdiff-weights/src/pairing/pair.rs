//! The three steps of pairing, and their result.

use std::collections::HashSet;

use super::by_name::{Named, link_by_name};
use super::heads::link_tied_heads;
use super::link::Link;
use super::roles::Naming;
use super::sheets::{Sheet, Sides, naming_of};
use super::{conventions, port};
use crate::checkpoint::Checkpoint;
use logitdiff_files::Result;

pub struct Pairing {
    pub sides: Sides,
    pub pairs: Vec<Pair>,
    /// The reference's and the candidate's sheet, where their names bind them and their shapes do not fit.
    pub misshapen: Vec<(usize, usize)>,
}

#[derive(Clone, Copy)]
pub struct Pair {
    pub link: Link,
    pub basis: Basis,
}

/// Why the candidate must hold these values in this place.
#[derive(Clone, Copy, PartialEq)]
pub enum Basis {
    /// The names say so.
    Name,
    /// The names say so in the architectures that are known, and this one is not.
    UsualLayout,
    /// Some of its siblings were found there.
    Content,
    /// One side has no head, so its embeddings serve as one.
    TiedHead,
}

pub fn pair(reference: &Checkpoint, candidate: &Checkpoint) -> Result<Pairing> {
    let sides = Sides::new(reference, candidate)?;
    let mut named = link_by_name(&sides, reference, candidate);
    let lacks_settings = reference.settings.kind_of_model().is_none() || candidate.settings.kind_of_model().is_none();
    let is_port = lacks_settings && has_other_layout(&named, &sides);
    if is_port {
        named = Named::default();
    }
    let is_known = reference
        .settings
        .architecture()
        .or(candidate.settings.architecture())
        .is_some();
    let mut pairs = with_basis(&named.of_same_name, Basis::Name);
    pairs.extend(with_basis(
        &named.of_same_role,
        if is_known { Basis::Name } else { Basis::UsualLayout },
    ));

    let mut bound: Vec<(usize, usize)> = named.misshapen.clone();
    bound.extend(
        pairs
            .iter()
            .map(|pair| (pair.link.reference.sheet, pair.link.candidate.sheet)),
    );
    let ours = left_over(&sides.reference, bound.iter().map(|&(ours, _)| ours));
    let mut theirs = left_over(&sides.candidate, bound.iter().map(|&(_, theirs)| theirs));
    // A tensor of a known name has one right place, so its content may not find it another.
    if !is_port && naming_of(reference, candidate) != Naming::Own {
        theirs.retain(|&sheet| sides.candidate[sheet].identity.is_none());
    }
    let mut found = port::link_by_content(&sides, &ours, &theirs)?;
    conventions::demand(&mut found, &sides, candidate.settings.is_gguf());
    pairs.extend(with_basis(&found, Basis::Content));

    let links: Vec<Link> = pairs.iter().map(|pair| pair.link).collect();
    let tied = link_tied_heads(&sides, &links, candidate.settings.ties_head());
    pairs.extend(with_basis(&tied, Basis::TiedHead));
    pairs.sort_by_key(|pair| pair.link.reference.sheet);
    Ok(Pairing {
        sides,
        pairs,
        misshapen: named.misshapen,
    })
}

fn with_basis(links: &[Link], basis: Basis) -> Vec<Pair> {
    links.iter().map(|&link| Pair { link, basis }).collect()
}

/// A port may keep transformers' names for matrices that it stores [in, out]. No code of transformers' can load those.
fn has_other_layout(named: &Named, sides: &Sides) -> bool {
    let links = named.of_same_name.iter().chain(&named.of_same_role);
    let shows_layout = |sheet: &Sheet| !sheet.is_vector() && !sheet.is_square() && !sheet.name.is_outside_the_layers();
    named.misshapen.len() > links.filter(|link| shows_layout(link.sheets(sides).0)).count()
}

/// The sheets of which no sibling is bound. Where one is, its name says what the others' must be.
fn left_over(sheets: &[Sheet], bound: impl Iterator<Item = usize>) -> Vec<usize> {
    let bound_roles: HashSet<&String> = bound.map(|sheet| &sheets[sheet].name.role).collect();
    (0..sheets.len())
        .filter(|&sheet| !bound_roles.contains(&sheets[sheet].name.role))
        .collect()
}
