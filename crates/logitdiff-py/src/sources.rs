//! Recording, inspecting and auditing one source.

use std::path::PathBuf;
use std::sync::Arc;

use anstream::adapter::strip_str;
use logitdiff_sources::{Audit, Description, Document, Observer, Recording, describe, recording_precision};
use pyo3::prelude::*;
use pyo3::pybacked::PyBackedBytes;

use crate::caller::Caller;
use crate::error::{InputError, input_error};
use crate::interrupt::{cancellable, interruptible};
use crate::judging::Side;

#[derive(FromPyObject)]
pub enum GivenDocument {
    Contents(PyBackedBytes),
    Named(PathBuf),
}

impl GivenDocument {
    fn into_document(self, name: &'static str) -> Document {
        match self {
            Self::Contents(bytes) => Document::InMemory {
                name,
                bytes: bytes.to_vec(),
            },
            Self::Named(path) => Document::Named(path),
        }
    }
}

/// The report as JSON, and as text.
#[pyfunction]
pub fn audit(
    py: Python<'_>,
    reply: GivenDocument,
    request: Option<GivenDocument>,
    tokenizer: Option<String>,
    repair: Option<PathBuf>,
) -> PyResult<(String, String)> {
    let request = request.map(|request| request.into_document("request"));
    let audit = Audit {
        reply: reply.into_document("reply"),
        request,
        tokenizer,
        repair,
    };
    cancellable(py, move |cancelled| {
        let observer: Arc<dyn Observer> = Arc::new(Caller { cancelled });
        let report = audit.run(None, &observer)?.with_keywords();
        Ok((
            report.to_json(),
            strip_str(&report.to_terminal(".findings")).to_string(),
        ))
    })
}

#[pyfunction]
pub fn inspect(py: Python<'_>, path: PathBuf) -> PyResult<String> {
    match interruptible(py, move |_| describe(&path))? {
        Description { text, fault: None } => Ok(text),
        Description {
            text,
            fault: Some(error),
        } => Err(InputError::new_err(format!(
            "{}\n\n{}",
            input_error(error).value(py),
            text.trim_end()
        ))),
    }
}

#[pyfunction]
#[allow(clippy::too_many_arguments)]
pub fn record(
    py: Python<'_>,
    source: PathBuf,
    output: PathBuf,
    like: Option<Side>,
    prompts: Option<PathBuf>,
    precision: Option<&str>,
    layers: Option<String>,
    mode: Option<String>,
    trust_remote_code: bool,
) -> PyResult<()> {
    let precision = precision.map(recording_precision).transpose().map_err(input_error)?;
    let like = like.map(Side::into_given);
    let recording = Recording {
        source,
        output,
        like,
        prompts,
        precision,
        layers,
        mode,
        trust_remote_code,
    };
    cancellable(py, move |cancelled| {
        let observer: Arc<dyn Observer> = Arc::new(Caller { cancelled });
        recording.run(&observer)
    })
}
