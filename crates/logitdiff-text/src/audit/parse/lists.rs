//! The four shapes in which servers list tokens with their logprobs.

use crate::audit::finding::quoted;
use crate::audit::model::{List, Origin, Row, Score, Shape, Uneven};
use crate::audit::spelling::spelled_id;
use crate::json::{Json, Lookup};
use crate::{Error, Result};

pub fn output(part: &Json, origin: Origin) -> Result<Option<List>> {
    let logprobs = part.at("logprobs");
    let records = [
        ("logprobs.content", logprobs.at("content")),
        ("logprobs.refusal", logprobs.at("refusal")),
        ("completion_probabilities", part.at("completion_probabilities")),
        ("logprobs", logprobs),
    ];
    if let Some((field, entries)) = records.into_iter().find(|(_, entries)| !entries.items().is_empty()) {
        list(Shape::Records, field, entries, origin, |_, entry| record(entry)).map(Some)
    } else if !logprobs.any_of(&["tokens", "token_logprobs"]).is_null() {
        columns(logprobs, origin).map(Some)
    } else {
        triples(part.at("meta_info"), ["output_token_logprobs", "output_top_logprobs"], origin)
    }
}

pub fn prompt(part: &Json, origin: Origin) -> Result<Option<List>> {
    match part.at("prompt_logprobs") {
        Json::Null => triples(part.at("meta_info"), ["input_token_logprobs", "input_top_logprobs"], origin),
        maps => list(Shape::IdMaps, "prompt_logprobs", maps, origin, |_, map| id_map(map)).map(Some),
    }
}

/// Why an entry cannot be read.
type Parsed<T> = std::result::Result<T, String>;

fn list(
    shape: Shape,
    field: &'static str,
    entries: &Json,
    origin: Origin,
    read: impl Fn(usize, &Json) -> Parsed<Row>,
) -> Result<List> {
    if !matches!(entries, Json::Array(_)) {
        return Err(Error::Layout(format!("`{field}`: {}", unexpected(entries, "a list"))));
    }
    let rows = entries.items().iter().enumerate().map(|(position, entry)| {
        let row =
            read(position, entry).map_err(|cause| Error::Layout(format!("`{field}`, entry {position}: {cause}")))?;
        Ok(Row { origin: Origin { position, ..origin }, ..row })
    });
    Ok(List { shape, field, rows: rows.collect::<Result<_>>()?, uneven: None })
}

fn unexpected(value: &Json, wanted: &str) -> String {
    format!("{} is not {wanted}", quoted(&String::from_utf8_lossy(&value.to_json())))
}

fn logprob(value: &Json) -> Parsed<Option<f64>> {
    // JSON has no infinity, so some encoders write it as a string.
    let number = value.number().or_else(|| value.text()?.parse().ok());
    if number.is_some() || value.is_null() { Ok(number) } else { Err(unexpected(value, "a logprob")) }
}

/// A token from its string, which may spell an id instead.
fn named(token: Option<&str>, logprob: Option<f64>) -> Score {
    let id = token.and_then(spelled_id);
    Score { token: token.filter(|_| id.is_none()).map(str::to_owned), id, logprob, ..Score::default() }
}

/// The first of `columns` that is in use and is not as long as the tokens.
fn uneven(holder: &Json, tokens: usize, columns: &[&'static str]) -> Option<Uneven> {
    let lengths = columns.iter().map(|&column| Uneven { column, tokens, length: holder.at(column).items().len() });
    lengths.into_iter().find(|column| column.length != tokens && column.length > 0)
}

fn columns(logprobs: &Json, origin: Origin) -> Result<List> {
    let named_tokens = !logprobs.at("tokens").is_null();
    let leading = logprobs.at(if named_tokens { "tokens" } else { "token_logprobs" });
    let list = list(Shape::Columns, "logprobs", leading, origin, |position, token| {
        if named_tokens && token.text().is_none() {
            return Err(unexpected(token, "a token's text"));
        }
        let own = named(token.text().filter(|_| named_tokens), logprob(logprobs.at("token_logprobs").nth(position))?);
        let top = logprobs.at("top_logprobs").nth(position);
        let keyed = top.fields().iter().map(|(key, value)| Ok(named(Some(key), logprob(value)?)));
        let top = keyed.chain(top.items().iter().map(scored)).collect::<Parsed<_>>()?;
        // SGLang has no offsets, and says so with -1.
        let offset = logprobs.at("text_offset").nth(position).integer().filter(|&offset| offset != -1);
        Ok(Row { own, top, offset, ..Row::default() })
    })?;
    Ok(List { uneven: uneven(logprobs, list.rows.len(), &["token_logprobs", "top_logprobs", "text_offset"]), ..list })
}

fn record(entry: &Json) -> Parsed<Row> {
    let top = entry.any_of(&["top_logprobs", "top_probs"]).items().iter().map(scored).collect::<Parsed<_>>()?;
    Ok(Row { own: if entry.is_null() { Score::default() } else { scored(entry)? }, top, ..Row::default() })
}

fn scored(entry: &Json) -> Parsed<Score> {
    let token = entry.at("token").text().ok_or_else(|| unexpected(entry, "an object with a `token`"))?;
    let score = named(Some(token), logprob(entry.at("logprob"))?.or(entry.at("prob").number().map(f64::ln)));
    let bytes = match entry.at("bytes") {
        Json::Null => None,
        bytes => Some(bytes.integers::<u8>().ok_or_else(|| unexpected(bytes, "a list of bytes"))?),
    };
    // Asked for ids, vLLM gives an alternative the bytes of the words `token_id:504`.
    let bytes = bytes.filter(|bytes| score.id.is_none() || bytes != token.as_bytes());
    Ok(Score { id: entry.at("id").integer().or(score.id), bytes, ..score })
}

fn id_map(map: &Json) -> Parsed<Row> {
    if !matches!(map, Json::Null | Json::Object(_)) {
        return Err(unexpected(map, "a map from ids to logprobs"));
    }
    let top = map.fields().iter().map(|(key, entry)| {
        let id = key.parse().map_err(|_| format!("the key {} is not a token id", quoted(key)))?;
        let value = if entry.fields().is_empty() { entry } else { entry.at("logprob") };
        let score = named(entry.at("decoded_token").text(), logprob(value)?);
        Ok(Score { id: Some(id), rank: entry.at("rank").integer(), ..score })
    });
    Ok(Row { top: top.collect::<Parsed<_>>()?, ..Row::default() })
}

fn triples(meta: &Json, [field, top_field]: [&'static str; 2], origin: Origin) -> Result<Option<List>> {
    if meta.at(field).items().is_empty() {
        return Ok(None);
    }
    let triple = |entry: &Json| -> Parsed<Score> {
        let id = entry.nth(1).integer().ok_or_else(|| unexpected(entry, "[logprob, id, text]"))?;
        Ok(Score { id: Some(id), ..named(entry.nth(2).text(), logprob(entry.nth(0))?) })
    };
    let list = list(Shape::Triples, field, meta.at(field), origin, |position, entry| {
        let top = meta.at(top_field).nth(position).items().iter().map(triple).collect::<Parsed<_>>()?;
        Ok(Row { own: triple(entry)?, top, ..Row::default() })
    })?;
    Ok(Some(List { uneven: uneven(meta, list.rows.len(), &[top_field]), ..list }))
}
