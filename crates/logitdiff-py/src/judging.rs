//! Judging and packing runs that exist. Options come as JSON, and a list of runs is the reference, the candidate, then
//! baselines.

use std::path::PathBuf;

use logitdiff_core::internal::{self, Control, Measurements};
use logitdiff_core::{Error, Options, Result, Run};
use logitdiff_files::Spelling;
use logitdiff_sources::tokenizer;
use pyo3::prelude::*;
use pyo3::pybacked::PyBackedBytes;

use crate::interrupt::{interruptible, with_progress};
use crate::report::PyReport;
use crate::run::PyRun;

/// The first half of a comparison, for one shard.
#[pyfunction]
pub fn measure(py: Python<'_>, runs: Vec<PyRun>, options: String, tokenizer: Option<String>) -> PyResult<Vec<u8>> {
    with_progress(py, "measuring", move |control| {
        let (runs, vocabulary) = (unwrapped(runs), vocabulary(tokenizer)?);
        let control = Control {
            vocabulary: vocabulary.as_deref(),
            ..control
        };
        internal::measure(&runs[0], &runs[1], &runs[2..], &parse(&options)?, control)?.to_bytes()
    })
}

/// The second half, for all the shards.
#[pyfunction]
pub fn conclude(
    py: Python<'_>,
    shards: Vec<PyBackedBytes>,
    options: String,
    tokenizer: Option<String>,
) -> PyResult<PyReport> {
    interruptible(py, move |control| {
        let mut whole = Measurements::from_bytes(&shards[0])?;
        shards[1..]
            .iter()
            .try_for_each(|shard| whole.merge(Measurements::from_bytes(shard)?))?;
        let vocabulary = vocabulary(tokenizer)?;
        let control = Control {
            vocabulary: vocabulary.as_deref(),
            ..control
        };
        internal::conclude(whole, &parse(&options)?, control).map(PyReport::from)
    })
}

#[pyfunction]
pub fn pack(py: Python<'_>, path: PathBuf, reference: PyRun, baselines: Vec<PyRun>, options: String) -> PyResult<()> {
    with_progress(py, "packing", move |control| {
        internal::pack_with(
            &reference.0,
            &unwrapped(baselines),
            parse(&options)?.precision,
            &path,
            control,
        )
    })
}

fn unwrapped(runs: Vec<PyRun>) -> Vec<Run> {
    runs.into_iter().map(|run| run.0).collect()
}

/// Options are read one at a time first, because serde's message does not name the field.
pub fn parse(options: &str) -> Result<Options> {
    let bad = |error: serde_json::Error| {
        let message = error.to_string();
        let (cause, next_step) = message
            .split_once(".\n")
            .unwrap_or((&message, "See help(logitdiff.compare)."));
        Error::usage(cause, next_step)
    };
    let fields: serde_json::Map<_, _> = serde_json::from_str(options).map_err(bad)?;
    for (name, value) in &fields {
        serde_json::from_value::<Options>(serde_json::json!({ name: value })).map_err(|error| bad(error).at(name))?;
    }
    let mut options: Options = serde_json::from_value(fields.into()).map_err(bad)?;
    options.spelling = Spelling::Python;
    Ok(options)
}

pub fn vocabulary(given: Option<String>) -> Result<Option<Vec<Vec<u8>>>> {
    let given = given.as_deref().map(tokenizer::load).transpose()?;
    Ok(tokenizer::token_bytes(given, None))
}
