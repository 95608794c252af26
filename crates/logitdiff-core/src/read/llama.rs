//! The logits that llama.cpp's tools save.

use std::path::Path;

use super::assemble::names;
use super::contents::Contents;
use logitdiff_files as files;
use logitdiff_files::Result;
use logitdiff_files::formats::bare_numbers;
use logitdiff_files::tensor::{Element, Tensors};

/// `llama-results` writes `tokens` and `logits` as GGUF.
pub fn results(mut tensors: Tensors) -> Result<Contents> {
    let count = tensors.views.len();
    let length = tensors
        .views
        .get("tokens")
        .and_then(|tokens| tokens.shape().last().copied());
    let logits = tensors
        .views
        .get_mut("logits")
        .ok_or_else(|| names::checkpoint(count))?;
    // It declares the axes the wrong way round, but stores a row for each token.
    if let &[vocabulary, rows] = logits.shape()
        && Some(rows) == length
    {
        *logits = logits.reshaped(&[rows, vocabulary])?;
    }
    Contents::of_records("llama-results GGUF", vec![tensors])
}

/// `llama-debug --save-logits` writes the last position as bare f32 in `NAME.bin`, and the ids in `NAME-tokens.bin`.
pub fn debug_dump(mut tensors: Tensors, path: Option<&Path>) -> Result<Contents> {
    let beside = path.and_then(|path| Some(path.with_file_name(format!("{}-tokens.bin", path.file_stem()?.to_str()?))));
    let mut notes = Vec::new();
    match beside.filter(|tokens| tokens.is_file()) {
        Some(tokens) => {
            let ids = files::open(&tokens, false).and_then(|source| bare_numbers(&source, Element::Int(4)));
            tensors.views.insert(
                "tokens".to_owned(),
                ids.map_err(|error| error.in_file(tokens.display()))?,
            );
        }
        None => notes.push(
            "The file has no header, so took it as one row of float32; if it is not, save it as npy instead."
                .to_owned(),
        ),
    }
    Ok(Contents {
        notes,
        ..Contents::of_records("llama-debug dump", vec![tensors])?
    })
}
