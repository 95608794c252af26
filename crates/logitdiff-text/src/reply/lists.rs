//! The four shapes in which servers list tokens with their logprobs.

use std::borrow::Borrow;

use super::model::{List, Origin, Row, Score, Shape, Uneven};
use super::scores::{Parsed, alternatives, exactly, logprob, record, token, triple};
use crate::json::{Items, Json};

/// The generated tokens of one choice.
pub fn output(choice: &Json, origin: Origin) -> Parsed<Option<List>> {
    let logprobs = &choice["logprobs"];
    let places_of_records = [
        ("logprobs.content", &logprobs["content"]),
        ("logprobs.refusal", &logprobs["refusal"]),
        ("completion_probabilities", &choice["completion_probabilities"]),
        ("logprobs", logprobs),
    ];
    if let Some((field, entries)) = places_of_records.into_iter().find(|(_, entries)| entries.count() > 0) {
        records(field, entries.each(), origin)
    } else if !logprobs.any_of(&["tokens", "token_logprobs"]).is_null() {
        columns(logprobs, origin).map(Some)
    } else {
        triples(
            &choice["meta_info"],
            "output_token_logprobs",
            "output_top_logprobs",
            origin,
        )
    }
}

/// An object for each token, or no list if there is no token.
pub fn records(
    field: &'static str,
    entries: impl IntoIterator<Item = impl Borrow<Json>>,
    origin: Origin,
) -> Parsed<Option<List>> {
    let list = list(Shape::Records, field, entries, origin, record_row)?;
    Ok(Some(list).filter(|list| !list.rows.is_empty()))
}

/// The prompt's tokens, where they have a list of their own.
pub fn prompt(holder: &Json, origin: Origin) -> Parsed<Option<List>> {
    const FIELD: &str = "prompt_logprobs";
    match &holder[FIELD] {
        Json::Null => triples(
            &holder["meta_info"],
            "input_token_logprobs",
            "input_top_logprobs",
            origin,
        ),
        maps => list(Shape::IdMaps, FIELD, items(maps, FIELD)?, origin, id_map_row).map(Some),
    }
}

fn items<'a>(value: &'a Json, field: &str) -> Parsed<Items<'a>> {
    if value.is_list() {
        Ok(value.each())
    } else {
        Err(format!("`{field}`: {}", value.unexpected("a list")))
    }
}

pub fn list(
    shape: Shape,
    field: &'static str,
    entries: impl IntoIterator<Item = impl Borrow<Json>>,
    origin: Origin,
    mut read: impl FnMut(&Json) -> Parsed<Row>,
) -> Parsed<List> {
    let mut rows = Vec::new();
    for (position, entry) in (0..).zip(entries) {
        let row = read(entry.borrow()).map_err(|cause| format!("`{field}`, entry {position}: {cause}"))?;
        rows.push(Row {
            origin: Origin { position, ..origin },
            ..row
        });
    }
    Ok(List {
        shape,
        field,
        rows,
        uneven: None,
        may_be_latin1: false,
    })
}

/// The first of `columns` that is in use and is not as long as the tokens.
pub fn uneven(holder: &Json, tokens: usize, columns: &[&'static str]) -> Option<Uneven> {
    let mut lengths = columns.iter().map(|&column| Uneven {
        column,
        tokens,
        length: holder[column].count(),
    });
    lengths.find(|column| column.length != tokens && column.length > 0)
}

fn columns(logprobs: &Json, origin: Origin) -> Parsed<List> {
    let tokens = &logprobs["tokens"];
    let leading_column = items(tokens.or(&logprobs["token_logprobs"]), "logprobs")?;
    let [mut names, mut values, mut tops, mut offsets] =
        ["tokens", "token_logprobs", "top_logprobs", "text_offset"].map(|column| logprobs[column].each());
    let is_named_by_text = tokens.first().text().is_some();
    let list = list(Shape::Columns, "logprobs", leading_column, origin, |_| {
        let name = names.next_or_null();
        if is_named_by_text && name.number().is_some() {
            return Err(name.unexpected("a token's text"));
        }
        let own = Score {
            logprob: logprob(&values.next_or_null())?,
            ..token(&name)?
        };
        let (top, listing) = alternatives(&tops.next_or_null(), false)?;
        // SGLang has no offsets, and says so with -1.
        let offset = offsets.next_or_null().integer().filter(|&offset| offset != -1);
        Ok(Row {
            own,
            top,
            listing,
            offset,
            ..Row::default()
        })
    })?;
    Ok(List {
        uneven: uneven(
            logprobs,
            list.rows.len(),
            &["token_logprobs", "top_logprobs", "text_offset"],
        ),
        may_be_latin1: logprobs["text_offset"].first().integer() == Some(-1),
        ..list
    })
}

fn record_row(entry: &Json) -> Parsed<Row> {
    let (top, listing) = alternatives(entry.any_of(&["top_logprobs", "top_probs"]), false)?;
    let own = if entry.is_null() {
        Score::default()
    } else {
        record(entry)?
    };
    Ok(Row {
        own,
        top,
        listing,
        ..Row::default()
    })
}

fn id_map_row(map: &Json) -> Parsed<Row> {
    if !matches!(map, Json::Null | Json::Map(_)) {
        return Err(map.unexpected("a map from ids to logprobs"));
    }
    let (top, listing) = alternatives(map, true)?;
    match top.iter().position(|score| score.id.is_none()) {
        Some(index) => Err(Json::Text(map.fields()[index].0.clone()).unexpected("a token id")),
        None => Ok(Row {
            top,
            listing,
            ..Row::default()
        }),
    }
}

fn triples(meta: &Json, field: &'static str, top_field: &'static str, origin: Origin) -> Parsed<Option<List>> {
    if meta[field].count() == 0 {
        return Ok(None);
    }
    let mut tops = meta[top_field].each();
    let list = list(Shape::Triples, field, meta[field].each(), origin, |entry| {
        let top = exactly(tops.next_or_null().items().iter().map(triple))?;
        Ok(Row {
            own: triple(entry)?,
            top,
            ..Row::default()
        })
    })?;
    Ok(Some(List {
        uneven: uneven(meta, list.rows.len(), &[top_field]),
        ..list
    }))
}
