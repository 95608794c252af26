//! numpy's `.npy`, a Python dict as text and then the array's bytes, and `.npz`, a zip archive of those.

use super::archive::Members;
use super::damage::damaged;
use super::numpy_types::{element, ordered};
use super::pickle::{self, Lists};
use crate::error::{Error, Result};
use crate::limits;
use crate::storage::Source;
use crate::tensor::{Tensor, Tensors};

const MAGIC: &[u8] = b"\x93NUMPY";

pub fn matches(head: &[u8]) -> bool {
    head.starts_with(MAGIC)
}

/// `np.save` to an open file appends, so one file may hold several arrays.
pub fn parse(source: &Source, lists: Lists) -> Result<Vec<Tensors>> {
    let mut records = Vec::new();
    let mut offset = 0;
    while offset < source.size() {
        offset = match array(source, offset)? {
            Array::Numbers(tensor, end) => {
                records.push(Tensors::unnamed(tensor));
                // What follows an array of an unknown type cannot be found.
                end.unwrap_or(u64::MAX)
            }
            Array::Objects(start) => pickle::add_records_at(source, start, lists, &mut records)?,
        };
        limits::check("records", records.len() as u64, limits::SEQUENCES)?;
    }
    Ok(records)
}

pub fn parse_archive(members: &Members) -> Result<Tensors> {
    let mut tensors = Tensors::default();
    for (file, member) in members {
        if let Some(name) = file.strip_suffix(".npy") {
            let arrays = arrays_of_member(member, name).map_err(|error| error.at(format!("member {name:?}")))?;
            tensors.views.extend(arrays.views);
        }
    }
    if tensors.views.is_empty() {
        let cause = "this zip archive holds no numpy arrays or torch tensors";
        return Err(Error::new(cause, "Unpack it and give what is inside."));
    }
    Ok(tensors)
}

fn arrays_of_member(member: &Source, name: &str) -> Result<Tensors> {
    match array(member, 0)? {
        Array::Numbers(tensor, _) => Ok(Tensors {
            views: [(name.to_owned(), tensor)].into(),
            ..Tensors::default()
        }),
        Array::Objects(start) => pickle::named_at(member, start, name),
    }
}

enum Array {
    /// The array and where it ends.
    Numbers(Tensor, Option<u64>),
    /// Python objects, such as a dict, as a pickle from this offset on.
    Objects(u64),
}

fn array(source: &Source, offset: u64) -> Result<Array> {
    let (start, length) = match source.array::<8>(offset)?.strip_prefix(MAGIC) {
        Some([1, _]) => (offset + 10, u16::from_le_bytes(source.array(offset + 8)?).into()),
        Some([2 | 3, _]) => (offset + 12, u32::from_le_bytes(source.array(offset + 8)?).into()),
        _ => {
            return Err(damaged(
                "npy header",
                format!("no array of a known version starts at byte {offset}"),
            ));
        }
    };
    limits::check("bytes of header", length, limits::HEADER_BYTES)?;
    let text = String::from_utf8_lossy(&source.bytes(start, length)?)
        .replace('"', "'")
        .replace(' ', "");
    let header = Header::parse(&text).ok_or_else(|| damaged("npy header", "it lacks a type, an order or a shape"))?;
    if header.descr == "|O" {
        return Ok(Array::Objects(start + length));
    }
    let (element, big_endian) = element(header.descr);
    let tensor = ordered(source, element, start + length, &header.shape, header.is_fortran)?;
    let end = (element.size() > 0).then(|| start + length + (tensor.count() * element.size()) as u64);
    Ok(Array::Numbers(tensor.with_big_endian(big_endian), end))
}

struct Header<'a> {
    descr: &'a str,
    is_fortran: bool,
    shape: Vec<usize>,
}

impl<'a> Header<'a> {
    /// Reads `{'descr':'<f4','fortran_order':False,'shape':(3,5),}`.
    fn parse(text: &'a str) -> Option<Self> {
        let after = |key: &str| Some(text.rsplit_once(&format!("'{key}':"))?.1);
        let descr = after("descr")?
            .strip_prefix('\'')
            .and_then(|rest| rest.split('\'').next())
            .unwrap_or("records");
        let is_fortran = after("fortran_order")?.starts_with("True");
        let lengths = after("shape")?
            .strip_prefix('(')?
            .split_once(')')?
            .0
            .split_terminator(',');
        let shape = lengths
            .map(|length| length.trim_end_matches('L').parse().ok())
            .collect::<Option<_>>()?;
        Some(Self {
            descr,
            is_fortran,
            shape,
        })
    }
}
