//! How much of a list of likely tokens can be believed.

use std::collections::HashMap;

use logitdiff_text::reply::Listing;

use super::entry::{Alternative, Entry};
use super::token::{Naming, Token};
use crate::run::is_floor;

pub const LEFT_OUT: &str = "Left out alternatives that cannot be told apart by their text, or that have no ids; \
                            ask the server for token ids (vLLM: return_tokens_as_token_ids) to keep them.";

/// The alternatives that surely are the likeliest tokens, best first, and whether doubt removed any.
/// `longest` is the length of the longest list in the sequence.
pub fn usable(entry: &Entry, naming: Naming, longest: usize) -> (Vec<(&Token, f32)>, bool) {
    let given = &entry.top.alternatives;
    let mut sorted: Vec<&Alternative> = given
        .iter()
        .filter(|alternative| !is_floor(alternative.logprob))
        .collect();
    sorted.sort_by(|a, b| b.logprob.total_cmp(&a.logprob));
    if sorted
        .last()
        .is_some_and(|lowest| may_be_appended(entry, lowest, longest))
    {
        sorted.pop();
    }
    let is_keyed_by_text = entry.top.listing == Listing::Keyed && given.iter().any(|given| given.token.id.is_none());
    let sure = match first_in_doubt(&sorted, naming) {
        // An overwritten entry may have been the likeliest of all, so nothing in the map is sure.
        _ if is_keyed_by_text && has_collision(entry, longest) => 0,
        first => first.unwrap_or(sorted.len()),
    };
    (
        sorted[..sure].iter().map(|kept| (&kept.token, kept.logprob)).collect(),
        sure < sorted.len(),
    )
}

/// Whether the least likely alternative is the actual token, and could have come from further down.
fn may_be_appended(entry: &Entry, lowest: &Alternative, longest: usize) -> bool {
    let given = &entry.top.alternatives;
    let unlisted = 1.0
        - given
            .iter()
            .map(|alternative| f64::from(alternative.logprob).exp())
            .sum::<f64>();
    let is_on_merit = match (entry.top.listing, lowest.rank()) {
        (_, Some(rank)) => rank <= given.len(),
        (Listing::Exact, _) => true,
        _ if unlisted <= f64::from(lowest.logprob).exp() => true,
        (Listing::Ordered, _) => given.len() > 1 && given.last().is_some_and(|last| last.logprob == lowest.logprob),
        (Listing::Keyed, _) => given.len() < longest,
    };
    !is_on_merit && lowest.token.is_same(&entry.token)
}

/// The first alternative without a name of its own. The list is cut there, so that none is missing from its middle.
fn first_in_doubt(sorted: &[&Alternative], naming: Naming) -> Option<usize> {
    fn name(token: &Token, naming: Naming) -> (Option<u32>, Option<&[u8]>) {
        let id = token.id.filter(|_| naming != Naming::Spellings);
        (id, token.bytes.as_deref().filter(|_| id.is_none()))
    }
    let mut uses = HashMap::with_capacity(sorted.len());
    for alternative in sorted {
        *uses.entry(name(&alternative.token, naming)).or_insert(0) += 1;
    }
    sorted
        .iter()
        .position(|Alternative { token, .. }| token.is_ambiguous(naming) || uses[&name(token, naming)] > 1)
}

/// Maps hold K or K + 1 keys, so a shorter one lost some.
fn has_collision(entry: &Entry, longest: usize) -> bool {
    let given = &entry.top.alternatives;
    let is_overwritten = |alternative: &Alternative| {
        alternative.token.is_same(&entry.token)
            && entry
                .logprob
                .is_some_and(|own| (own as f32 - alternative.logprob).abs() > 1e-4)
    };
    given.len() + 1 < longest
        || given
            .iter()
            .any(|one| one.token.is_ambiguous(Naming::Either) || is_overwritten(one))
}
