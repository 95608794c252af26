//! A model without a head of its own uses its embeddings as one.

use super::link::Link;
use super::names::Kind;
use super::sheets::{Sheet, Sides};

/// The links that this calls for, beside `links`. `candidate_ties` is what the candidate's settings say, if anything.
pub fn link_tied_heads(sides: &Sides, links: &[Link], candidate_ties: Option<bool>) -> Vec<Link> {
    let mut tied = Vec::new();
    let Some(embeddings) = link_of_embeddings(sides, links) else {
        return tied;
    };
    let our_head = sides
        .reference
        .iter()
        .position(|sheet| sheet.name.is_head() && !sheet.is_vector());
    let their_head = spare_head(sides, links, &embeddings);
    match (our_head, their_head) {
        (Some(head), _) if links.iter().any(|link| link.reference.sheet == head) => {}
        (Some(head), None) if candidate_ties != Some(false) => {
            tied.extend(in_either_orientation(sides, head, embeddings.candidate.sheet));
        }
        (None, Some(head)) => tied.extend(in_either_orientation(sides, embeddings.reference.sheet, head)),
        _ => {}
    }
    tied
}

fn is_outer_matrix(sheet: &Sheet) -> bool {
    sheet.name.is_outside_the_layers() && !sheet.is_vector()
}

/// They are the matrix of that name outside the layers, or else the largest there.
fn link_of_embeddings(sides: &Sides, links: &[Link]) -> Option<Link> {
    let rank = |link: &Link| {
        let (ours, _) = link.sheets(sides);
        (is_outer_matrix(ours) && !ours.name.is_head()).then(|| (ours.name.kind == Some(Kind::Embeddings), ours.size()))
    };
    links
        .iter()
        .copied()
        .filter(|link| rank(link).is_some())
        .max_by_key(rank)
}

/// A sheet of the candidate that is in no link, and that has a head's name or the embeddings' size.
fn spare_head(sides: &Sides, links: &[Link], embeddings: &Link) -> Option<usize> {
    let size = embeddings.sheets(sides).1.size();
    for (index, sheet) in sides.candidate.iter().enumerate() {
        let may_be_head = sheet.name.is_head() || (sheet.size() == size && sheet.identity.is_none());
        if is_outer_matrix(sheet) && may_be_head && links.iter().all(|link| link.candidate.sheet != index) {
            return Some(index);
        }
    }
    None
}

pub fn in_either_orientation(sides: &Sides, reference: usize, candidate: usize) -> Option<Link> {
    let links = [true, false].map(|is_transposed| Link::whole(sides, reference, candidate, is_transposed));
    links.into_iter().flatten().max_by_key(|link| link.size(sides))
}
