//! Inspecting and auditing one source.

use std::path::PathBuf;
use std::sync::Arc;

use anstream::adapter::strip_str;
use logitdiff_sources::{Audit, Description, Document, Observer, describe};
use pyo3::prelude::*;
use pyo3::pybacked::PyBackedBytes;

use crate::error::{InputError, input_error};
use crate::interrupt::{cancellable, interruptible};
use logitdiff_files::Spelling;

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
        spelling: Spelling::Python,
    };
    cancellable(py, move |caller| {
        let observer: Arc<dyn Observer> = caller;
        let report = audit.run(None, &observer)?;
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
