//! The JSON files of a model's folder.

use std::path::Path;

use jiter::JsonValue;
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::error::{Error, Result};
use crate::formats::{self, Unwrapped};
use crate::json::{self, Scanner};
use crate::open::open;
use crate::storage::Source;

pub fn read_json(path: &Path) -> Result<Value> {
    parse(path).map_err(|error| error.in_file(path.display()))
}

/// For a tokenizer's files, which are large and hold integers of any size.
pub fn read_json_as<T: DeserializeOwned>(path: &Path) -> Result<T> {
    let (.., bytes) = first_value(path).map_err(|error| error.in_file(path.display()))?;
    serde_json::from_slice(&bytes).map_err(|error| {
        let cause = format!("it is not what transformers writes under this name: {error}");
        Error::new(cause, "Download it again.").in_file(path.display())
    })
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
    let file = Unwrapped::new(&open(path, true)?)?;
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
