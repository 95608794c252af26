//! What the tensors of a port must do alike. Nothing says which conventions a port has, but it cannot have both.

use std::collections::{BTreeSet, HashMap};
use std::hash::Hash;

use super::link::{Change, Link, Order};
use super::names::Kind;
use super::sheets::{Sheet, Sides};

/// With `is_uniform`, the candidate's format stores all matrices the same way round.
pub fn demand(links: &mut [Link], sides: &Sides, is_uniform: bool) {
    orient_squares(links, sides, is_uniform);
    let (mut orders, mut changes) = (Vec::new(), Vec::new());
    for link in links.iter() {
        let (ours, _) = link.sheets(sides);
        if is_rotated(ours) {
            orders.push(link.candidate.order);
        } else if is_plain_norm(ours) {
            changes.push(link.change);
        }
    }
    let rope_order = majority(&orders).unwrap_or(Order::Same);
    let norm_change = majority(&changes).unwrap_or(Change::None);
    for link in links {
        let (ours, _) = link.sheets(sides);
        link.change = if is_plain_norm(ours) { norm_change } else { Change::None };
        let demanded = link.in_order(if is_rotated(ours) { rope_order } else { Order::Same });
        if ours.name.kind.is_some() && demanded.fits(sides) {
            *link = demanded;
        }
    }
}

fn is_rotated(sheet: &Sheet) -> bool {
    matches!(sheet.name.kind, Some(Kind::Query | Kind::Key))
}

/// The gated norm of a recurrent layer is never stored less one, even where the others are.
fn is_plain_norm(sheet: &Sheet) -> bool {
    sheet.is_vector() && sheet.name.is_norm_weight() && sheet.identity.is_none_or(|known| known.role != "ssm_norm")
}

fn majority<T: Copy + Eq + Hash>(items: &[T]) -> Option<T> {
    let mut votes: HashMap<T, usize> = HashMap::new();
    for &item in items {
        *votes.entry(item).or_default() += 1;
    }
    votes
        .into_iter()
        .find(|&(_, own)| 2 * own > items.len())
        .map(|(item, _)| item)
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Orientation<'a> {
    role: &'a str,
    parent: &'a str,
    is_square: bool,
    is_transposed: bool,
}

/// No shape shows that a square matrix is transposed, so it must be stored as its neighbours are.
fn orient_squares(links: &mut [Link], sides: &Sides, is_uniform: bool) {
    let orientation_of = |link: &Link| {
        let (ours, theirs) = link.sheets(sides);
        (!ours.is_vector() && ours.name.layer().is_some()).then(|| Orientation {
            role: &ours.name.role,
            parent: ours.name.parent(),
            is_square: ours.is_square() && theirs.is_square(),
            is_transposed: link.is_transposed(),
        })
    };
    let seen: BTreeSet<Orientation> = links.iter().filter_map(orientation_of).collect();
    for link in links {
        let Some(own) = orientation_of(link).filter(|own| own.is_square) else {
            continue;
        };
        let demanded = unanimous(&seen, |other| !other.is_square && other.parent == own.parent)
            .or_else(|| unanimous(&seen, |other| !other.is_square && is_uniform))
            .or_else(|| unanimous(&seen, |other| other.role != own.role));
        if let Some(is_transposed) = demanded {
            link.candidate.are_columns = link.reference.are_columns != is_transposed;
        }
    }
}

/// Whether those that are asked are transposed, if they agree.
fn unanimous(seen: &BTreeSet<Orientation>, is_asked: impl Fn(&Orientation) -> bool) -> Option<bool> {
    let mut votes = seen.iter().filter(|own| is_asked(own)).map(|own| own.is_transposed);
    let first = votes.next()?;
    votes.all(|vote| vote == first).then_some(first)
}
