//! `llama-debug --save-logits`: the last position as bare f32 in `NAME.bin`, with its ids in `NAME-tokens.bin`.

use std::path::Path;

use crate::Result;
use crate::read::assemble::Tensors;
use crate::read::contents::Contents;
use crate::read::path::storage;
use crate::read::storage::{Source, cut_short};
use crate::read::tensor::{Element, Tensor};
use crate::run::Dtype;

/// Fewer values could be anything.
const LEAST_VALUES: usize = 64;

/// There is no header, so the values must look like logits. Text does not: it has no bytes outside UTF-8's patterns.
pub fn matches(head: &[u8]) -> bool {
    let values = head.as_chunks().0.iter().map(|&bytes| f32::from_le_bytes(bytes));
    let is_ordinary = |value: f32| (1e-9..1e4).contains(&value.abs());
    let ordinary = values.clone().filter(|&value| is_ordinary(value)).count();
    let is_text = head.iter().all(|byte| byte.is_ascii_graphic() || byte.is_ascii_whitespace());
    // A dump of NaN is just what someone who is debugging will bring.
    let is_broken = head.len() >= 4 * LEAST_VALUES && values.clone().all(f32::is_nan);
    let all_fit = values.clone().all(|value| is_ordinary(value) || value == 0.0 || !value.is_finite());
    !is_text && (is_broken || (ordinary >= LEAST_VALUES && all_fit))
}

pub fn parse(source: &Source, path: Option<&Path>) -> Result<Contents> {
    let mut tensors = Tensors::only_logits(numbers(source, Element::Float(Dtype::F32))?);
    let tokens = path.and_then(|path| Some(path.with_file_name(format!("{}-tokens.bin", path.file_stem()?.to_str()?))));
    let note = match tokens.filter(|tokens| tokens.is_file()) {
        Some(tokens) => {
            let name = tokens.display().to_string();
            let ids =
                storage(&tokens, false).and_then(|storage| numbers(&Source::new(&name, storage), Element::Int(4)));
            tensors.views.insert("tokens".to_owned(), ids.map_err(|error| error.in_file(&name))?);
            None
        }
        None => Some("The file has no header, so took it as one row of float32; if it is not, save it as npy instead."),
    };
    let mut contents = Contents::of_tensors("llama-debug dump", tensors);
    contents.notes.extend(note.map(str::to_owned));
    Ok(contents)
}

fn numbers(source: &Source, element: Element) -> Result<Tensor> {
    if !source.size().is_multiple_of(4) {
        return Err(cut_short("it ends in the middle of a number"));
    }
    Tensor::packed(source, element, 0, &[source.size() as usize / 4])
}
