//! Turns files into runs. Format names stop here.

mod assemble;
mod formats;
mod limits;
mod storage;
mod tensor;

use std::fs::File;
use std::path::Path;
use std::sync::Arc;

pub use assemble::{Tensors, run_from_tensors};
pub use storage::Storage;
pub use tensor::{Element, Tensor};

use self::formats::safetensors;
use self::storage::{OpenFile, Source, read_failure};
use crate::run::{Dtype, Run};
use crate::{Error, Result};

/// Choices that a file leaves open.
#[derive(Debug, Clone, Default)]
pub struct ReadOptions {
    /// The tensor or the side to read: the `NAME` of `FILE#NAME`.
    pub select: Option<String>,
}

impl Run {
    /// Opens a file or a folder in any supported format, told by its content. Rows are read when they are needed.
    ///
    /// Where a file holds several tensors that could be the logits, `FILE#NAME` chooses one.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        let name = path.as_ref().display().to_string();
        let file = File::open(path).and_then(|file| Ok(OpenFile { size: file.metadata()?.len(), file }));
        let file = file.map_err(|error| read_failure(&error).in_file(&name))?;
        open_storage(&name, Arc::new(file), &ReadOptions::default())
    }

    /// A run of sequences in memory. Each is its token ids and its logits, `vocabulary` of them for each token.
    /// A sequence with a single row of logits is scored at its last token.
    ///
    /// ```
    /// let logits = vec![0.1, 2.0, -1.0, 0.5, 0.0, 3.0];
    /// let run = logitdiff_core::Run::from_logits("my model", 3, [(vec![2, 1], logits)])?;
    /// # Ok::<(), logitdiff_core::Error>(())
    /// ```
    pub fn from_logits(
        name: &str,
        vocabulary: usize,
        sequences: impl IntoIterator<Item = (Vec<u32>, Vec<f32>)>,
    ) -> Result<Self> {
        let mut run = Self { name: name.to_owned(), ..Self::default() };
        for (index, (tokens, logits)) in sequences.into_iter().enumerate() {
            let part = sequence_from_logits(name, vocabulary, tokens, logits);
            run.sequences.extend(part.map_err(|error| error.at(format!("sequence {index}")).in_file(name))?.sequences);
        }
        Ok(run)
    }
}

fn sequence_from_logits(name: &str, vocabulary: usize, tokens: Vec<u32>, logits: Vec<f32>) -> Result<Run> {
    let Some(rows) = [tokens.len(), 1].into_iter().find(|rows| rows.checked_mul(vocabulary) == Some(logits.len()))
    else {
        let cause = format!("{} logits are not {vocabulary} for each of {} tokens", logits.len(), tokens.len());
        return Err(Error::new(cause, "Give a row for every token, or one row for the last token."));
    };
    let view = |storage: Arc<dyn Storage>, element, shape: &[usize]| {
        Ok(Tensor::from_storage(name, storage, element, shape)?.with_big_endian(cfg!(target_endian = "big")))
    };
    let length = tokens.len();
    let views = [
        ("input_ids".to_owned(), view(Arc::new(tokens), Element::Uint(4), &[length])?),
        ("logits".to_owned(), view(Arc::new(logits), Element::Float(Dtype::F32), &[rows, vocabulary])?),
    ];
    run_from_tensors(name, Tensors { views: views.into(), ..Tensors::default() }, &ReadOptions::default())
}

/// Reads a run from bytes in any supported format. Errors carry `name`.
pub fn open_storage(name: &str, storage: Arc<dyn Storage>, options: &ReadOptions) -> Result<Run> {
    parse(&Source::new(name, storage), options).map_err(|error| error.in_file(name))
}

fn parse(source: &Source, options: &ReadOptions) -> Result<Run> {
    let head = source.bytes(0, source.size().min(16))?;
    if !safetensors::matches(&head) {
        return Err(Error::new("the format is not known", "Save the logits as safetensors."));
    }
    let tensors = safetensors::parse(source)?;
    run_from_tensors(&source.name, tensors, options)
}
