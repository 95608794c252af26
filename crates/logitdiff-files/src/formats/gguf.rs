//! GGUF: metadata, a list of tensors, then their bytes.

use std::collections::BTreeMap;

use serde_json::Value;

use super::damage::damaged;
use crate::error::{Error, Result};
use crate::fields::Fields;
use crate::json::float;
use crate::limits;
use crate::storage::Source;
use crate::tensor::{Element, Tensor, Tensors};

const DEFAULT_ALIGNMENT: u32 = 32;
const STRING: u64 = 8;
const ARRAY: u64 = 9;
/// A setting has a value for each layer at most. Longer lists are the tokenizer's.
const LONGEST_KEPT_LIST: u64 = 4096;
/// The largest tokenizers in use have about 500,000 merges.
const LONGEST_TOKENIZER_LIST: u64 = 1 << 22;

pub fn matches(head: &[u8]) -> bool {
    head.starts_with(b"GGUF")
}

/// A file's header.
pub struct Gguf {
    pub source: Source,
    /// Long lists are left out.
    pub metadata: BTreeMap<String, Value>,
    pub entries: Vec<Entry>,
}

pub struct Entry {
    pub name: String,
    pub shape: Vec<usize>,
    /// The number of its type in ggml.
    pub kind: u64,
    /// In the file.
    pub offset: u64,
}

impl Entry {
    pub fn element(&self) -> Element {
        Element::from_name(match self.kind {
            0 => "float32",
            1 => "float16",
            26 => "int32",
            27 => "int64",
            28 => "float64",
            30 => "bfloat16",
            43 => "float8_e4m3fn",
            _ => "quantised",
        })
    }
}

pub fn parse(source: &Source) -> Result<Tensors> {
    let mut tensors = Tensors::default();
    for entry in Gguf::read(source)?.entries {
        let tensor = Tensor::packed(source, entry.element(), entry.offset, &entry.shape)?;
        tensors.views.insert(entry.name, tensor);
    }
    Ok(tensors)
}

impl Gguf {
    pub fn read(source: &Source) -> Result<Self> {
        Self::read_lists_up_to(LONGEST_KEPT_LIST, source)
    }

    pub fn read_with_tokenizer(source: &Source) -> Result<Self> {
        Self::read_lists_up_to(LONGEST_TOKENIZER_LIST, source)
    }

    fn read_lists_up_to(longest: u64, source: &Source) -> Result<Self> {
        let mut fields = Fields::new(source, 4);
        let version = fields.unsigned(4)?;
        if !(2..=3).contains(&version) {
            return Err(damaged("GGUF header", format!("its version is {version}, not 2 or 3")));
        }
        let (tensor_count, key_count) = (fields.unsigned(8)?, fields.unsigned(8)?);
        let mut metadata = BTreeMap::new();
        for _ in 0..key_count {
            let key = string(&mut fields)?;
            let value = match fields.unsigned(4)? {
                ARRAY => list(&mut fields, longest)?,
                kind => Some(single_value(&mut fields, kind)?),
            };
            if let Some(value) = value {
                metadata.insert(key, value);
            }
        }
        let mut entries = (0..tensor_count)
            .map(|_| entry(&mut fields))
            .collect::<Result<Vec<_>>>()?;
        let stated = metadata
            .get("general.alignment")
            .and_then(|value| u32::try_from(value.as_u64()?).ok());
        let data = fields
            .position()
            .next_multiple_of(stated.unwrap_or(DEFAULT_ALIGNMENT).max(1).into());
        entries
            .iter_mut()
            .for_each(|entry| entry.offset = entry.offset.saturating_add(data));
        Ok(Self {
            source: source.clone(),
            metadata,
            entries,
        })
    }
}

fn single_value(fields: &mut Fields, kind: u64) -> Result<Value> {
    Ok(match kind {
        0 => fields.unsigned(1)?.into(),
        1 => i8::from_le_bytes(fields.array()?).into(),
        2 => fields.unsigned(2)?.into(),
        3 => i16::from_le_bytes(fields.array()?).into(),
        4 => fields.unsigned(4)?.into(),
        5 => i32::from_le_bytes(fields.array()?).into(),
        // Through its shortest digits, so that 1e-5 stays 1e-5.
        6 => float(
            f32::from_le_bytes(fields.array()?)
                .to_string()
                .parse()
                .unwrap_or(f64::NAN),
        ),
        7 => (fields.unsigned(1)? != 0).into(),
        STRING => string(fields)?.into(),
        10 => fields.unsigned(8)?.into(),
        11 => i64::from_le_bytes(fields.array()?).into(),
        12 => float(f64::from_le_bytes(fields.array()?)),
        _ => return Err(unknown_type(kind)),
    })
}

/// None for one that is too long to keep.
fn list(fields: &mut Fields, longest: u64) -> Result<Option<Value>> {
    let (kind, length) = (fields.unsigned(4)?, fields.unsigned(8)?);
    if length > longest {
        skip_values(fields, kind, length)?;
        return Ok(None);
    }
    let mut values = Vec::new();
    for _ in 0..length {
        values.push(single_value(fields, kind)?);
    }
    Ok(Some(values.into()))
}

fn unknown_type(kind: u64) -> Error {
    damaged("GGUF header", format!("a value is of the unknown type {kind}"))
}

fn skip_values(fields: &mut Fields, kind: u64, count: u64) -> Result<()> {
    let size = match kind {
        0 | 1 | 7 => 1,
        2 | 3 => 2,
        4..=6 => 4,
        10..=12 => 8,
        STRING => return (0..count).try_for_each(|_| string(fields).map(drop)),
        _ => return Err(unknown_type(kind)),
    };
    fields.skip(count.saturating_mul(size))
}

fn string(fields: &mut Fields) -> Result<String> {
    let length = fields.unsigned(8)?;
    limits::check(
        "bytes of header",
        fields.position().saturating_add(length),
        limits::HEADER_BYTES,
    )?;
    fields.text(length)
}

fn entry(fields: &mut Fields) -> Result<Entry> {
    let (name, axes) = (string(fields)?, fields.unsigned(4)?);
    limits::check("axes", axes, limits::AXES as u64)?;
    let mut shape = (0..axes)
        .map(|_| Ok(fields.unsigned(8)? as usize))
        .collect::<Result<Vec<_>>>()?;
    // ggml lists the fastest axis first.
    shape.reverse();
    Ok(Entry {
        name,
        shape,
        kind: fields.unsigned(4)?,
        offset: fields.unsigned(8)?,
    })
}
