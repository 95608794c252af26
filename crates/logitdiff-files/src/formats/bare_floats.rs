//! A file of f32 values and nothing else.

use crate::error::Result;
use crate::storage::{Source, cut_short};
use crate::tensor::{Dtype, Element, Tensor, Tensors};

/// Fewer values could be anything.
const LEAST_VALUES: usize = 64;

/// There is no header, so the values must be of ordinary sizes. Text does not: it has no bytes outside UTF-8's
/// patterns.
pub fn matches(head: &[u8]) -> bool {
    let values = head.as_chunks().0.iter().map(|&bytes| f32::from_le_bytes(bytes));
    let is_ordinary = |value: f32| (1e-9..1e4).contains(&value.abs());
    let ordinary = values.clone().filter(|&value| is_ordinary(value)).count();
    let is_text = head
        .iter()
        .all(|byte| byte.is_ascii_graphic() || byte.is_ascii_whitespace());
    // A dump of NaN is just what someone who is debugging will bring.
    let is_broken = head.len() >= 4 * LEAST_VALUES && values.clone().all(f32::is_nan);
    let all_fit = values
        .clone()
        .all(|value| is_ordinary(value) || value == 0.0 || !value.is_finite());
    !is_text && (is_broken || (ordinary >= LEAST_VALUES && all_fit))
}

pub fn parse(source: &Source) -> Result<Tensors> {
    numbers(source, Element::Float(Dtype::F32)).map(Tensors::unnamed)
}

/// The whole file as a row of 4-byte elements.
pub fn numbers(source: &Source, element: Element) -> Result<Tensor> {
    if !source.size().is_multiple_of(4) {
        return Err(cut_short("it ends in the middle of a number"));
    }
    Tensor::packed(source, element, 0, &[source.size() as usize / 4])
}
