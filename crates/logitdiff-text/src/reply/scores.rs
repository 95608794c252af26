//! One token with its logprob, and lists of alternatives, in every way that they are written.

use std::num::NonZeroU32;

use super::model::{Listing, PLACEHOLDER_ID, Score};
use crate::json::Json;

/// A value, or a clause that says why it cannot be read.
pub type Parsed<T> = Result<T, String>;

pub fn logprob(value: &Json) -> Parsed<Option<f64>> {
    match value.spelled_number() {
        None if !value.is_null() => Err(value.unexpected("a number")),
        number => Ok(number),
    }
}

pub fn token_id(value: &Json) -> Parsed<u32> {
    let id: i32 = value.integer().ok_or_else(|| value.unexpected("a token id"))?;
    Ok(u32::try_from(id).unwrap_or(PLACEHOLDER_ID))
}

/// An id written as text.
fn id_in(text: &str) -> Option<u32> {
    u32::try_from(text.parse::<i32>().ok()?).ok()
}

/// A token without a score, from its id, its text, or null where it is not known.
pub fn token(value: &Json) -> Parsed<Score> {
    match value {
        Json::Null => Ok(Score::default()),
        Json::Text(text) => Ok(spelled(text)),
        Json::Int(_) | Json::Float(_) => Ok(Score {
            id: Some(token_id(value)?),
            ..Score::default()
        }),
        _ => Err(value.unexpected("a token id or a token's text")),
    }
}

/// A token from its string, which in vLLM's `token_id:504` spells an id instead.
fn spelled(text: &str) -> Score {
    let id = text.strip_prefix("token_id:").and_then(id_in);
    Score {
        token: id.is_none().then(|| text.into()),
        id,
        ..Score::default()
    }
}

/// An object with `token` and `logprob`, and perhaps `id` and `bytes`, as in chat replies.
pub fn record(entry: &Json) -> Parsed<Score> {
    let given_id = entry.any_of(&["id", "token_id"]);
    if entry["token"].or(given_id).is_null() {
        return Err(entry.unexpected("an object with `token` and `logprob`"));
    }
    let named = token(&entry["token"])?;
    let bytes = match &entry["bytes"] {
        Json::Null => None,
        bytes => Some(
            bytes
                .integers::<u8>()
                .ok_or_else(|| bytes.unexpected("a list of bytes"))?,
        ),
    };
    // Asked for ids, vLLM gives an alternative the bytes of the words `token_id:504`.
    let spells_id = named.id.is_some() && bytes.as_deref() == entry["token"].text().map(str::as_bytes);
    Ok(Score {
        id: token(given_id)?.id.or(named.id),
        bytes: bytes.as_deref().filter(|_| !spells_id).map(Into::into),
        logprob: logprob(&entry["logprob"])?.or(entry["prob"].number().map(f64::ln)),
        after_sampling: entry.get("prob").is_some(),
        ..named
    })
}

/// SGLang's `[logprob, id, text]`.
pub fn triple(entry: &Json) -> Parsed<Score> {
    let id = token_id(&entry[1]).map_err(|_| entry.unexpected("[logprob, id, text]"))?;
    Ok(Score {
        id: Some(id),
        logprob: logprob(&entry[0])?,
        ..entry[2].text().map(spelled).unwrap_or_default()
    })
}

/// Reads `[[token, logprob], ...]`, `[{"token", "logprob"}, ...]` or `{token: logprob or {"logprob", "rank"}}`.
/// With `keys_are_ids`, a key of digits is an id and not a token's text.
pub fn alternatives(top: &Json, keys_are_ids: bool) -> Parsed<(Box<[Score]>, Listing)> {
    match top {
        Json::Null => Ok((Box::default(), Listing::Exact)),
        Json::Map(fields) => {
            let scores = fields.iter().map(|(key, value)| keyed(key, value, keys_are_ids));
            Ok((exactly(scores)?, Listing::Keyed))
        }
        Json::List(_) | Json::LongList(_) => {
            let is_chat = !top[0]["token"].is_null() && top[0]["id"].is_null();
            let listing = if is_chat { Listing::Ordered } else { Listing::Exact };
            Ok((exactly(top.items().iter().map(listed))?, listing))
        }
        _ => Err(top.unexpected("a list")),
    }
}

/// `collect` would grow the list by doubling, and leave a hole in the heap beside each.
pub fn exactly(scores: impl ExactSizeIterator<Item = Parsed<Score>>) -> Parsed<Box<[Score]>> {
    let mut list = Vec::with_capacity(scores.len());
    for score in scores {
        list.push(score?);
    }
    Ok(list.into())
}

fn listed(item: &Json) -> Parsed<Score> {
    match (item, item.items()) {
        (Json::Map(_), _) => record(item),
        (_, [name, value]) => Ok(Score {
            logprob: logprob(value)?,
            ..token(name)?
        }),
        _ => Err(item.unexpected("a pair of a token and its logprob")),
    }
}

fn keyed(key: &str, value: &Json, keys_are_ids: bool) -> Parsed<Score> {
    let named = match id_in(key).filter(|_| keys_are_ids) {
        Some(id) => Score {
            id: Some(id),
            ..value["decoded_token"].text().map(spelled).unwrap_or_default()
        },
        None => spelled(key),
    };
    let number = if let Json::Map(_) = value {
        &value["logprob"]
    } else {
        value
    };
    Ok(Score {
        logprob: logprob(number)?,
        rank: value["rank"].integer().and_then(NonZeroU32::new),
        ..named
    })
}
