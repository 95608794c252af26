//! numpy's type strings and orders, which its own files and pickles share.

use crate::error::Result;
use crate::storage::Source;
use crate::tensor::{Dtype, Element, Tensor};

/// An array in either of numpy's orders.
pub fn ordered(source: &Source, element: Element, offset: u64, shape: &[usize], is_fortran: bool) -> Result<Tensor> {
    if !is_fortran {
        return Tensor::packed(source, element, offset, shape);
    }
    let reversed: Vec<usize> = shape.iter().rev().copied().collect();
    let stored = Tensor::packed(source, element, offset, &reversed)?;
    Ok((0..shape.len() / 2).fold(stored, |tensor, axis| tensor.swap_axes(axis, shape.len() - 1 - axis)))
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
                Some(format!(
                    "{name}{}",
                    8 * u32::from(code.strip_prefix(kind)?.parse::<u8>().ok()?)
                ))
            });
            Element::from_name(&name.unwrap_or_default())
        }
    };
    (element, descr.starts_with('>'))
}
