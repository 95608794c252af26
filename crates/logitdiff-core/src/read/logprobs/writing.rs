//! Writes runs of logprobs in our JSON Lines layout.

use std::fmt::Write;

use serde_json::{Value, json};

use crate::read::version::RUN_VERSION;
use crate::run::{FLOOR, Logprob, Run, Scores, Sequence, Start, UNKNOWN_TOKEN, is_floor};
use logitdiff_files::{Error, Result};

/// One sequence of logprobs as a line with its newline. `run` gives its provenance and its spellings.
///
/// Every line stands alone, so a recording can be appended to, and files can be joined with `cat`.
pub fn json_line(run: &Run, sequence: &Sequence) -> Result<String> {
    let (Scores::Partial(rows), Start::At(start)) = (&sequence.scores, sequence.start) else {
        return Err(Error::new(
            "only logprobs at known positions fit JSON Lines",
            "Write safetensors instead.",
        ));
    };
    let (mut logprobs, mut tops) = (vec![Value::Null; start + 1], vec![Value::Null; start + 1]);
    for index in 0..rows.rows() {
        let row = rows.read(index)?;
        logprobs.push(row.actual.map_or(Value::Null, logprob));
        let pairs = row
            .top
            .iter()
            .map(|&(id, value)| json!([token(run, id), number(value)]));
        tops.push(if row.top.is_empty() {
            Value::Null
        } else {
            pairs.collect()
        });
    }
    let length = sequence.tokens.as_ref().map_or(0, Vec::len).max(logprobs.len());
    logprobs.resize(length, Value::Null);
    tops.resize(length, Value::Null);
    let fields = [
        (
            "tokens",
            sequence
                .tokens
                .as_ref()
                .map(|tokens| tokens.iter().map(|&id| token(run, id)).collect()),
        ),
        ("generated_from", sequence.generated_from.map(Value::from)),
        ("logprobs", Some(Value::Array(logprobs))),
        (
            "top_logprobs",
            tops.iter().any(|top| !top.is_null()).then_some(Value::Array(tops)),
        ),
        (
            "provenance",
            (!run.provenance.is_empty()).then(|| json!(run.provenance)),
        ),
    ];
    let fields = fields
        .into_iter()
        .filter_map(|(key, value)| Some(format!(",\"{key}\":{}", value?)));
    Ok(format!(
        "{{\"logitdiff_version\":{RUN_VERSION}{}}}\n",
        fields.collect::<String>()
    ))
}

fn logprob(logprob: Logprob) -> Value {
    match logprob {
        Logprob::AtMost(bound) if !is_floor(bound) => number(FLOOR),
        Logprob::Exact(value) | Logprob::AtMost(value) => number(value),
    }
}

/// Widened to f64, a value reads back exactly. JSON has no NaN or infinity, so those are text.
fn number(value: f32) -> Value {
    if value.is_finite() {
        f64::from(value).into()
    } else {
        value.to_string().into()
    }
}

fn token(run: &Run, id: u32) -> Value {
    let Some(bytes) = run.spellings.get(&id) else {
        return if id == UNKNOWN_TOKEN { Value::Null } else { id.into() };
    };
    match str::from_utf8(bytes) {
        Ok(text) if !text.starts_with("bytes:") && !text.starts_with("token_id:") => text.into(),
        _ => bytes
            .iter()
            .fold("bytes:".to_owned(), |mut text, byte| {
                let _ = write!(text, "\\x{byte:02x}");
                text
            })
            .into(),
    }
}
