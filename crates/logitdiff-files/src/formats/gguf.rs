//! GGUF: metadata, a list of tensors, then their bytes.

use std::collections::BTreeMap;

use super::damage::damaged;
use crate::error::Result;
use crate::fields::Fields;
use crate::limits;
use crate::storage::Source;
use crate::tensor::{Element, Tensor, Tensors};

const DEFAULT_ALIGNMENT: u32 = 32;
const STRING: u64 = 8;
const ARRAY: u64 = 9;

pub fn matches(head: &[u8]) -> bool {
    head.starts_with(b"GGUF")
}

/// A file's header.
pub struct Gguf {
    pub source: Source,
    /// Its single values, as text. Lists are left out.
    pub metadata: BTreeMap<String, String>,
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
        let mut fields = Fields::new(source, 4);
        let version = fields.unsigned(4)?;
        if !(2..=3).contains(&version) {
            return Err(damaged("GGUF header", format!("its version is {version}, not 2 or 3")));
        }
        let (tensor_count, key_count) = (fields.unsigned(8)?, fields.unsigned(8)?);
        let mut metadata = BTreeMap::new();
        for _ in 0..key_count {
            let key = string(&mut fields)?;
            metadata.extend(value(&mut fields)?.map(|value| (key, value)));
        }
        let mut entries = (0..tensor_count)
            .map(|_| entry(&mut fields))
            .collect::<Result<Vec<_>>>()?;
        let stated = metadata
            .get("general.alignment")
            .and_then(|text| text.parse::<u32>().ok());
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

/// None for a list.
fn value(fields: &mut Fields) -> Result<Option<String>> {
    Ok(Some(match fields.unsigned(4)? {
        0 => fields.unsigned(1)?.to_string(),
        2 => fields.unsigned(2)?.to_string(),
        4 => fields.unsigned(4)?.to_string(),
        5 => i32::from_le_bytes(fields.array()?).to_string(),
        6 => f32::from_le_bytes(fields.array()?).to_string(),
        7 => (fields.unsigned(1)? != 0).to_string(),
        10 => fields.unsigned(8)?.to_string(),
        11 => i64::from_le_bytes(fields.array()?).to_string(),
        12 => f64::from_le_bytes(fields.array()?).to_string(),
        STRING => string(fields)?,
        ARRAY => {
            let (kind, length) = (fields.unsigned(4)?, fields.unsigned(8)?);
            return skip_values(fields, kind, length).map(|()| None);
        }
        kind => return skip_values(fields, kind, 1).map(|()| None),
    }))
}

fn skip_values(fields: &mut Fields, kind: u64, count: u64) -> Result<()> {
    let size = match kind {
        0 | 1 | 7 => 1,
        2 | 3 => 2,
        4..=6 => 4,
        10..=12 => 8,
        STRING => return (0..count).try_for_each(|_| string(fields).map(drop)),
        _ => return Err(damaged("GGUF header", format!("a value is of the unknown type {kind}"))),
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
