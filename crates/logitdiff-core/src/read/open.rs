//! The ways to get a run: from a path, from logits in memory, from any bytes, and from a server's reply.

use std::path::Path;
use std::sync::Arc;

use super::assemble::run_from_tensors;
use super::detect::{self, Context};
use super::options::ReadOptions;
use super::replies::Prompts;
use super::{path, records};
use crate::run::Run;
use logitdiff_files::json;
use logitdiff_files::storage::{Source, Storage};
use logitdiff_files::tensor::{Dtype, Element, Tensor, Tensors};
use logitdiff_files::{Error, Result};

impl Run {
    /// Opens a file or a folder in any supported format, told by its content. Rows are read when they are needed.
    ///
    /// Where a file holds several tensors that could be the logits, `FILE#NAME` chooses one.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        path::open(path.as_ref())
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
        let mut run = Self {
            name: name.to_owned(),
            ..Self::default()
        };
        for (index, (tokens, logits)) in sequences.into_iter().enumerate() {
            let part = sequence_from_logits(name, vocabulary, tokens, logits);
            run.sequences.extend(
                part.map_err(|error| error.at(format!("sequence {index}")).in_file(name))?
                    .sequences,
            );
        }
        Ok(run)
    }
}

fn sequence_from_logits(name: &str, vocabulary: usize, tokens: Vec<u32>, logits: Vec<f32>) -> Result<Run> {
    let Some(rows) = [tokens.len(), 1]
        .into_iter()
        .find(|rows| rows.checked_mul(vocabulary) == Some(logits.len()))
    else {
        let cause = format!(
            "{} logits are not {vocabulary} for each of {} tokens",
            logits.len(),
            tokens.len()
        );
        return Err(Error::new(
            cause,
            "Give a row for every token, or one row for the last token.",
        ));
    };
    let length = tokens.len();
    let views = [
        (
            "input_ids".to_owned(),
            Tensor::from_native(name, Arc::new(tokens), Element::Uint(4), &[length])?,
        ),
        (
            "logits".to_owned(),
            Tensor::from_native(name, Arc::new(logits), Element::Float(Dtype::F32), &[rows, vocabulary])?,
        ),
    ];
    run_from_tensors(
        name,
        Tensors {
            views: views.into(),
            ..Tensors::default()
        },
        &ReadOptions::default(),
    )
}

/// Reads a run from bytes in any supported format. Errors carry `name`.
pub fn open_storage(name: &str, storage: Arc<dyn Storage>, options: &ReadOptions) -> Result<Run> {
    let contents = detect::parse(&Source::new(name, storage), &Context { options, path: None });
    contents
        .and_then(|contents| contents.into_run(name, options))
        .map_err(|error| error.in_file(name))
}

/// Reads the body of one reply, whole or streamed, with a sequence for each choice. With the prompt's token ids, the
/// generated tokens get their true positions. A token is named by its id only if all that are scored have one.
pub fn parse_reply(name: &str, body: &[u8], prompt: Option<&[u32]>) -> Result<Run> {
    let (source, options) = (Source::new(name, Arc::new(body.to_vec())), ReadOptions::default());
    let prompts = Prompts {
        ids: prompt.map(Vec::from).into_iter().collect(),
        note: None,
    };
    let contents = match json::matches_events(body) {
        true => records::parse_events(&source, &prompts),
        false => records::parse(&source, &options, &prompts),
    };
    contents
        .and_then(|contents| contents.into_run(name, &options))
        .map_err(|error| error.in_file(name))
}
