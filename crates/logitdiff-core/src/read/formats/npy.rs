//! numpy's `.npy`: a Python dict as text, then the array's bytes.

use super::{damaged, pickle};
use crate::Result;
use crate::read::assemble::Tensors;
use crate::read::contents::Contents;
use crate::read::storage::Source;
use crate::read::tensor::{Element, Tensor};
use crate::read::{ReadOptions, limits};
use crate::run::Dtype;

const MAGIC: &[u8] = b"\x93NUMPY";

pub fn matches(head: &[u8]) -> bool {
    head.starts_with(MAGIC)
}

/// `np.save` to an open file appends, so one file may hold several arrays.
pub fn parse(source: &Source, options: &ReadOptions) -> Result<Contents> {
    let (mut contents, mut offset) = (Contents::new("numpy array"), 0);
    while offset < source.size() {
        let (records, end) = match array(source, offset)? {
            Array::Numbers(tensor, end) => (vec![Tensors::only_logits(tensor)], end),
            Array::Objects(start) => {
                pickle::records_at(source, start, options).map(|(records, end)| (records, Some(end)))?
            }
        };
        contents.push_records(records)?;
        // What follows an array of an unknown type cannot be found.
        offset = end.unwrap_or(u64::MAX);
    }
    Ok(contents)
}

pub enum Array {
    /// The array and where it ends.
    Numbers(Tensor, Option<u64>),
    /// Python objects, such as a dict, as a pickle from this offset on.
    Objects(u64),
}

pub fn array(source: &Source, offset: u64) -> Result<Array> {
    let (start, length) = match source.array::<8>(offset)?.strip_prefix(MAGIC) {
        Some([1, _]) => (offset + 10, u16::from_le_bytes(source.array(offset + 8)?).into()),
        Some([2 | 3, _]) => (offset + 12, u32::from_le_bytes(source.array(offset + 8)?).into()),
        _ => return Err(damaged("npy header", format!("no array of a known version starts at byte {offset}"))),
    };
    limits::check("bytes of header", length, limits::HEADER_BYTES)?;
    let text = String::from_utf8_lossy(&source.bytes(start, length)?).replace('"', "'").replace(' ', "");
    let header = Header::parse(&text).ok_or_else(|| damaged("npy header", "it lacks a type, an order or a shape"))?;
    if header.descr == "|O" {
        return Ok(Array::Objects(start + length));
    }
    let (element, big_endian) = element(header.descr);
    let tensor = ordered(source, element, start + length, &header.shape, header.is_fortran)?;
    let end = (element.size() > 0).then(|| start + length + (tensor.count() * element.size()) as u64);
    Ok(Array::Numbers(tensor.with_big_endian(big_endian), end))
}

/// An array in either of numpy's orders.
pub fn ordered(source: &Source, element: Element, offset: u64, shape: &[usize], is_fortran: bool) -> Result<Tensor> {
    if !is_fortran {
        return Tensor::packed(source, element, offset, shape);
    }
    let reversed: Vec<usize> = shape.iter().rev().copied().collect();
    let stored = Tensor::packed(source, element, offset, &reversed)?;
    Ok((0..shape.len() / 2).fold(stored, |tensor, axis| tensor.swap_axes(axis, shape.len() - 1 - axis)))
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
        let descr = after("descr")?.strip_prefix('\'').and_then(|rest| rest.split('\'').next()).unwrap_or("records");
        let is_fortran = after("fortran_order")?.starts_with("True");
        let lengths = after("shape")?.strip_prefix('(')?.split_once(')')?.0.split_terminator(',');
        let shape = lengths.map(|length| length.trim_end_matches('L').parse().ok()).collect::<Option<_>>()?;
        Some(Self { descr, is_fortran, shape })
    }
}

/// The element that a type string such as `<f4` stands for, and whether it is big-endian.
pub fn element(descr: &str) -> (Element, bool) {
    let element = match descr.trim_start_matches(['<', '>', '|', '=']) {
        // numpy has no bfloat16, and saves the one from JAX's ml_dtypes as two untyped bytes.
        "V2" | "bfloat16" => Element::Float(Dtype::Bf16),
        "V1" | "f1" => Element::Unreadable("float8"),
        "b1" => Element::Bool,
        code => {
            let kinds = [("f", "float"), ("i", "int"), ("u", "uint")];
            let name = kinds.iter().find_map(|(kind, name)| {
                Some(format!("{name}{}", 8 * u32::from(code.strip_prefix(kind)?.parse::<u8>().ok()?)))
            });
            Element::from_name(&name.unwrap_or_default())
        }
    };
    (element, descr.starts_with('>'))
}
