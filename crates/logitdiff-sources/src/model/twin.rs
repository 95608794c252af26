//! Asks a worker for a twin.

use std::path::Path;

use logitdiff_core::{Error, Result};

use super::protocol::{Model, Text, Twin, WorkerRequest};
use super::worker::{self, Worker};
use crate::scorer::Answer;
use crate::source_options::SourceOptions;

/// Has the worker fill the empty `folder`, and returns the text of its `twin.json`.
pub fn write_twin(worker: &dyn Worker, source: &str, name: &str, folder: &Path, seed: u32) -> Result<String> {
    let (model, options) = SourceOptions::split(source, &["revision"])?;
    if model.is_empty() {
        let next_step = "Write, for example, hf:HuggingFaceTB/SmolLM2-135M-Instruct.";
        return Err(Error::usage("hf: names no model", next_step));
    }
    let request = WorkerRequest::Twin(Twin {
        model: Model {
            name: model.to_owned(),
            revision: options.text("revision"),
            ..Model::default()
        },
        name: name.to_owned(),
        folder: folder.to_string_lossy().into_owned(),
        seed,
    });
    match worker::ask(worker, &request, None)? {
        Answer::Given(Text { text }) => Ok(text),
        Answer::Declined(reason) => Err(Error::of_source(reason, "Give another model.")),
    }
}
