//! The JSON files of a model's folder.

use std::path::Path;

use jiter::JsonValue;
use serde::Deserialize;
use serde_json::Value;

use logitdiff_files::formats::{self, Unwrapped};
use logitdiff_files::json::{self, Scanner};
use logitdiff_files::storage::Source;
use logitdiff_files::{Error, Result};

pub fn read_json(path: &Path) -> Result<Value> {
    parse(path).map_err(|error| error.in_file(path.display()))
}

fn parse(path: &Path) -> Result<Value> {
    let (source, start, bytes) = first_value(path)?;
    // Python writes Infinity, as in Mamba's settings, which strict JSON lacks.
    match JsonValue::parse(String::from_utf8_lossy(&bytes).as_bytes(), true) {
        Ok(parsed) => Ok(converted(&parsed)),
        Err(error) => Err(json::invalid(&source, start + error.index as u64, error.error_type)),
    }
}

/// The file, and the offset and the bytes of its first value.
fn first_value(path: &Path) -> Result<(Source, u64, Vec<u8>)> {
    let file = Unwrapped::new(&logitdiff_files::open(path, true)?)?;
    if !json::matches(&file.head) {
        return Err(formats::unreadable(&file.head, "It must be JSON."));
    }
    let mut scanner = Scanner::new(&file.source);
    scanner.skip_while(json::is_between_records)?;
    let span = scanner.skip_value()?;
    Ok((file.source.clone(), span.start, scanner.bytes(span)?))
}

fn converted(value: &JsonValue) -> Value {
    match value {
        JsonValue::Null => Value::Null,
        JsonValue::Bool(flag) => (*flag).into(),
        JsonValue::Int(number) => (*number).into(),
        JsonValue::Float(number) => json::float(*number),
        JsonValue::Str(text) => text.as_ref().into(),
        JsonValue::Array(items) => items.iter().map(converted).collect(),
        JsonValue::Object(members) => members
            .iter()
            .map(|(key, own)| (key.as_ref(), converted(own)))
            .collect(),
    }
}

#[derive(Deserialize)]
struct Tokenizer {
    model: TokenizerModel,
    #[serde(default)]
    added_tokens: Vec<AddedToken>,
}

#[derive(Deserialize)]
struct TokenizerModel {
    vocab: Value,
}

#[derive(Deserialize)]
struct AddedToken {
    id: usize,
    content: String,
}

/// How many rows of the embeddings a text can reach, by a `tokenizer.json`. A model for text alone needs none for the
/// tokens that stand in for an image or a sound.
pub fn count_text_tokens(path: &Path) -> Result<usize> {
    let (.., bytes) = first_value(path).map_err(|error| error.in_file(path.display()))?;
    let tokenizer: Tokenizer = serde_json::from_slice(&bytes).map_err(|error| {
        Error::new(format!("it is no tokenizer: {error}"), "Download it again.").in_file(path.display())
    })?;
    let mut count = match &tokenizer.model.vocab {
        Value::Object(tokens) => tokens.len(),
        Value::Array(tokens) => tokens.len(),
        _ => 0,
    };
    for token in tokenizer.added_tokens {
        if !token.content.contains("image") && !token.content.contains("audio") {
            count = count.max(token.id.saturating_add(1));
        }
    }
    Ok(count)
}
