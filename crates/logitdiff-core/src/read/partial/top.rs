//! Lists of likely tokens, and how much of one can be believed.

use std::collections::HashMap;

use super::token::{Naming, Token, parse_id};
use super::{Entry, is_floor};
use crate::Result;
use crate::read::json::Json;

pub const LEFT_OUT: &str = "Left out alternatives that cannot be told apart by their text, or that have no ids; \
                            ask the server for token ids (vLLM: return_tokens_as_token_ids) to keep them.";

#[derive(Debug, Clone, Default)]
pub struct Top {
    pub alternatives: Vec<Alternative>,
    pub listing: Listing,
}

#[derive(Debug, Clone)]
pub struct Alternative {
    pub token: Token,
    pub logprob: f32,
    pub rank: Option<usize>,
}

/// How a list was made, which decides whether the actual token is in it on merit.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub enum Listing {
    /// The likeliest tokens and no other.
    #[default]
    Exact,
    /// Best first, except that vLLM's chat replies put the actual token first wherever it ranks.
    Ordered,
    /// A map with the actual token added, in which tokens of one spelling overwrite each other.
    Keyed,
}

impl Top {
    /// Reads `[[token, logprob], ...]`, `[{"token", "logprob"}, ...]` or `{token: logprob or {"logprob", "rank"}}`.
    pub fn from_json(top: &Json, keys_are_ids: bool) -> Result<Self> {
        if let Json::Map(fields) = top {
            let alternatives =
                fields.iter().map(|(key, value)| keyed(key, value, keys_are_ids)).collect::<Result<_>>()?;
            return Ok(Self { alternatives, listing: Listing::Keyed });
        }
        let alternative = |item: &Json| match item {
            Json::Map(_) => Alternative::new(Token::from_object(item)?, &item["logprob"]),
            Json::List(pair) if pair.len() == 2 => Alternative::new(Token::from_json(&pair[0])?, &pair[1]),
            other => Err(other.unexpected("a pair of a token and its logprob")),
        };
        let alternatives = top.list()?.iter().map(alternative).collect::<Result<_>>()?;
        let is_chat = !top[0]["token"].is_null() && top[0]["id"].is_null();
        Ok(Self { alternatives, listing: if is_chat { Listing::Ordered } else { Listing::Exact } })
    }
}

impl Alternative {
    /// A null logprob is minus infinity, which strict JSON cannot spell.
    pub fn new(token: Token, logprob: &Json) -> Result<Self> {
        Ok(Self { token, logprob: logprob.number()?.map_or(f32::NEG_INFINITY, |value| value as f32), rank: None })
    }
}

fn keyed(key: &str, value: &Json, keys_are_ids: bool) -> Result<Alternative> {
    let mut token = parse_id(key).filter(|_| keys_are_ids).map_or_else(|| Token::from_text(key), Token::with_id);
    let Json::Map(_) = value else { return Alternative::new(token, value) };
    token.bytes = value["decoded_token"].text().map(Vec::from).or(token.bytes);
    Ok(Alternative { rank: value["rank"].count(), ..Alternative::new(token, &value["logprob"])? })
}

/// The alternatives that surely are the likeliest tokens, best first, and whether doubt removed any.
/// `longest` is the length of the longest list in the sequence.
pub fn usable(entry: &Entry, naming: Naming, longest: usize) -> (Vec<(&Token, f32)>, bool) {
    let given = &entry.top.alternatives;
    let mut sorted: Vec<&Alternative> = given.iter().filter(|alternative| !is_floor(alternative.logprob)).collect();
    sorted.sort_by(|a, b| b.logprob.total_cmp(&a.logprob));
    if sorted.last().is_some_and(|lowest| may_be_appended(entry, lowest, longest)) {
        sorted.pop();
    }
    let is_keyed_by_text = entry.top.listing == Listing::Keyed && given.iter().any(|given| given.token.id.is_none());
    let sure = match first_in_doubt(&sorted, naming) {
        // An overwritten entry may have been the likeliest of all, so nothing in the map is sure.
        _ if is_keyed_by_text && has_collision(entry, longest) => 0,
        first => first.unwrap_or(sorted.len()),
    };
    (sorted[..sure].iter().map(|kept| (&kept.token, kept.logprob)).collect(), sure < sorted.len())
}

/// Whether the least likely alternative is the actual token, and could have come from further down.
fn may_be_appended(entry: &Entry, lowest: &Alternative, longest: usize) -> bool {
    let given = &entry.top.alternatives;
    let unlisted = 1.0 - given.iter().map(|alternative| f64::from(alternative.logprob).exp()).sum::<f64>();
    let is_on_merit = match (entry.top.listing, lowest.rank) {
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
    sorted.iter().position(|Alternative { token, .. }| token.is_ambiguous(naming) || uses[&name(token, naming)] > 1)
}

/// Maps hold K or K + 1 keys, so a shorter one lost some.
fn has_collision(entry: &Entry, longest: usize) -> bool {
    let given = &entry.top.alternatives;
    let is_overwritten = |alternative: &Alternative| {
        alternative.token.is_same(&entry.token)
            && entry.logprob.is_some_and(|own| (own as f32 - alternative.logprob).abs() > 1e-4)
    };
    given.len() + 1 < longest || given.iter().any(|one| one.token.is_ambiguous(Naming::Either) || is_overwritten(one))
}
