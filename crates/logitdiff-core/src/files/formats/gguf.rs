//! GGUF: metadata, a list of tensors, then their bytes.

use super::damage::damaged;
use crate::error::Result;
use crate::files::fields::Fields;
use crate::files::limits;
use crate::files::storage::Source;
use crate::files::tensor::{Element, Tensor, Tensors};

const DEFAULT_ALIGNMENT: u64 = 32;
const U32: u64 = 4;
const STRING: u64 = 8;
const ARRAY: u64 = 9;

pub fn matches(head: &[u8]) -> bool {
    head.starts_with(b"GGUF")
}

struct Entry {
    name: String,
    shape: Vec<usize>,
    element: Element,
    offset: u64,
}

pub fn parse(source: &Source) -> Result<Tensors> {
    let mut fields = Fields::new(source, 4);
    let version = fields.unsigned(4)?;
    if !(2..=3).contains(&version) {
        return Err(damaged("GGUF header", format!("its version is {version}, not 2 or 3")));
    }
    let (tensor_count, key_count) = (fields.unsigned(8)?, fields.unsigned(8)?);
    let alignment = skip_metadata(&mut fields, key_count)?;
    let entries = (0..tensor_count).map(|_| entry(&mut fields)).collect::<Result<Vec<_>>>()?;
    let data = fields.position().next_multiple_of(alignment);
    let mut tensors = Tensors::default();
    for Entry { name, shape, element, offset } in entries {
        tensors.views.insert(name, Tensor::packed(source, element, data.saturating_add(offset), &shape)?);
    }
    Ok(tensors)
}

/// Returns the alignment of the tensors' data.
fn skip_metadata(fields: &mut Fields, count: u64) -> Result<u64> {
    let mut alignment = DEFAULT_ALIGNMENT;
    for _ in 0..count {
        match (string(fields)?.as_str(), fields.unsigned(4)?) {
            ("general.alignment", U32) => alignment = fields.unsigned(4)?.max(1),
            (_, ARRAY) => {
                let (kind, length) = (fields.unsigned(4)?, fields.unsigned(8)?);
                skip_values(fields, kind, length)?;
            }
            (_, kind) => skip_values(fields, kind, 1)?,
        }
    }
    Ok(alignment)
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
    limits::check("bytes of header", fields.position().saturating_add(length), limits::HEADER_BYTES)?;
    fields.text(length)
}

fn entry(fields: &mut Fields) -> Result<Entry> {
    let (name, axes) = (string(fields)?, fields.unsigned(4)?);
    limits::check("axes", axes, limits::AXES as u64)?;
    let mut shape = (0..axes).map(|_| Ok(fields.unsigned(8)? as usize)).collect::<Result<Vec<_>>>()?;
    // ggml lists the fastest axis first.
    shape.reverse();
    let element = Element::from_name(match fields.unsigned(4)? {
        0 => "float32",
        1 => "float16",
        26 => "int32",
        27 => "int64",
        28 => "float64",
        30 => "bfloat16",
        _ => "quantised",
    });
    Ok(Entry { name, shape, element, offset: fields.unsigned(8)? })
}
