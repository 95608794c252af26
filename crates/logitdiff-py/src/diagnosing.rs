//! What the search for a cause needs beside comparing.

use std::path::PathBuf;
use std::sync::Arc;

use logitdiff_core::internal::{self, Control, Searched};
use logitdiff_sources::{Model, Settings, open_candidate};
use pyo3::prelude::*;

use crate::caller::Caller;
use crate::error::input_error;
use crate::interrupt::{cancellable, interruptible};
use crate::judging::{parse, vocabulary};
use crate::report::{PyCheckpointReport, PyReport};
use crate::run::PyRun;

/// The options again, with each in its one spelling.
#[pyfunction]
pub fn checked_options(options: &str) -> PyResult<String> {
    Ok(serde_json::json!(parse(options).map_err(input_error)?).to_string())
}

/// The fields of the recorder's job that `hf:MODEL` and its options stand for.
#[pyfunction]
pub fn model_job(source: &str, trust_remote_code: bool) -> PyResult<String> {
    let model = Model::parse(source.trim_start_matches("hf:"), trust_remote_code).map_err(input_error)?;
    Ok(serde_json::json!(model).to_string())
}

#[pyfunction]
pub fn record_server(py: Python<'_>, url: PathBuf) -> PyResult<PyRun> {
    cancellable(py, move |cancelled| {
        let observer = Arc::new(Caller { cancelled });
        open_candidate(&url, &Settings::new(observer)).map(PyRun)
    })
}

#[pyfunction]
pub fn baseline_precision(py: Python<'_>, reference: PyRun, candidate: PyRun) -> PyResult<Option<String>> {
    interruptible(py, move |_| {
        Ok(internal::baseline_precision(&reference.0, &candidate.0)?.map(|precision| precision.to_string()))
    })
}

#[pyfunction]
pub fn diagnosed(
    py: Python<'_>,
    before: Vec<u8>,
    after: Option<Vec<u8>>,
    diagnosis: String,
    options: String,
    model: Option<String>,
    checkpoint: Option<PyCheckpointReport>,
) -> PyResult<PyReport> {
    interruptible(py, move |control| {
        let vocabulary = vocabulary(None, model)?;
        let control = Control {
            vocabulary: vocabulary.as_deref(),
            ..control
        };
        internal::diagnosed(
            &Searched {
                before,
                after,
                diagnosis: diagnosis.into(),
                checkpoint: checkpoint.map(|own| own.0),
            },
            &parse(&options)?,
            control,
        )
        .map(PyReport::from)
    })
}
