//! safetensors: a length, a JSON header, then the tensors' bytes.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;

use crate::error::{Error, Result};
use crate::limits;
use crate::storage::Source;
use crate::tensor::{Element, Tensor, Tensors};

pub const HEADER_START: u64 = 8;

/// How the format and how numpy start the name of each kind of element.
pub const TYPE_PREFIXES: [(&str, &str); 5] = [
    ("BOOL", "bool"),
    ("BF", "bfloat"),
    ("F", "float"),
    ("I", "int"),
    ("U", "uint"),
];

#[derive(Deserialize)]
struct Entry {
    dtype: String,
    shape: Vec<usize>,
    data_offsets: (u64, u64),
}

/// The format has no magic number, but no text starts with a small 64-bit length and a brace.
pub fn matches(head: &[u8]) -> bool {
    head.get(5..9) == Some(b"\0\0\0{")
}

pub fn parse(source: &Source) -> Result<Tensors> {
    let length = u64::from_le_bytes(source.array(0)?);
    limits::check("bytes of header", length, limits::HEADER_BYTES)?;
    let bytes = source.bytes(HEADER_START, length)?;
    // A tree of values for each of a mixture's many thousand tensors would take several times as long.
    let mut header: BTreeMap<String, &RawValue> = serde_json::from_slice(&bytes).map_err(damaged)?;
    let mut tensors = Tensors::default();
    if let Some(metadata) = header.remove("__metadata__")
        && let Ok(Value::Object(metadata)) = serde_json::from_str(metadata.get())
    {
        let texts = metadata
            .into_iter()
            .filter_map(|(key, value)| Some((key, value.as_str()?.to_owned())));
        tensors.metadata = texts.collect();
    }
    let locate = |error: Error, name: &str| error.at(format!("tensor {name:?}"));
    let mut entries = Vec::new();
    for (name, text) in header {
        let entry: Entry = serde_json::from_str(text.get()).map_err(|error| locate(damaged(error), &name))?;
        entries.push((name, entry));
    }
    entries.sort_by_key(|(_, entry)| entry.data_offsets.0);
    for (name, entry) in entries {
        let view = view(source, HEADER_START + length, entry).map_err(|error| locate(error, &name))?;
        tensors.push(name, view);
    }
    Ok(tensors)
}

fn view(source: &Source, data_start: u64, entry: Entry) -> Result<Tensor> {
    let Entry {
        dtype,
        shape,
        data_offsets: (start, end),
    } = entry;
    let tensor = Tensor::packed(source, element(&dtype), data_start.saturating_add(start), &shape)?;
    let length = (tensor.count() * tensor.element().size()) as u64;
    if length != 0 && end.checked_sub(start) != Some(length) {
        return Err(damaged(format!(
            "{tensor} takes {length} bytes, but is given {start} to {end}"
        )));
    }
    Ok(tensor)
}

fn element(dtype: &str) -> Element {
    let name = TYPE_PREFIXES
        .iter()
        .find_map(|(short, long)| Some(format!("{long}{}", dtype.strip_prefix(short)?)));
    Element::from_name(&name.unwrap_or_default())
}

fn damaged(cause: impl std::fmt::Display) -> Error {
    super::damage::damaged("safetensors header", cause)
}
