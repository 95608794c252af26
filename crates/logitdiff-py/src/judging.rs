//! Comparing and packing. Options come as JSON, and a list of runs is the reference, the candidate, then baselines.

use std::path::PathBuf;
use std::sync::Arc;

use logitdiff_core::internal::{self, Control, Measurements};
use logitdiff_core::{Error, Options, Result, Run};
use logitdiff_sources::{Given, Settings, open_comparison, tokenizer};
use pyo3::prelude::*;
use pyo3::pybacked::PyBackedBytes;

use crate::caller::Caller;
use crate::interrupt::{cancellable, interruptible, with_progress};
use crate::report::{PyCheckpointReport, PyReport};
use crate::run::PyRun;

#[derive(FromPyObject)]
#[allow(clippy::large_enum_variant, reason = "a comparison has only a few sides")]
pub enum Side {
    Open(PyRun),
    Named(PathBuf),
}

impl Side {
    pub fn into_given(self) -> Given {
        match self {
            Self::Open(run) => Given::Open(run.0),
            Self::Named(name) => Given::Named(name),
        }
    }
}

#[pyfunction]
pub fn open_sides(
    py: Python<'_>,
    sides: Vec<Side>,
    options: String,
    prompts: Option<PathBuf>,
    checkpoint: Option<PathBuf>,
    trust_remote_code: bool,
) -> PyResult<(Vec<PyRun>, Option<String>, Option<PyCheckpointReport>)> {
    let given = sides.into_iter().map(Side::into_given);
    cancellable(py, move |cancelled| {
        let Options {
            precision, layer_map, ..
        } = parse(&options)?;
        let observer = Arc::new(Caller { cancelled });
        let settings = Settings {
            prompts,
            precision,
            checkpoint,
            layer_map,
            trust_remote_code,
            observer,
        };
        let runs = open_comparison(given.collect(), &settings)?;
        Ok((
            [runs.reference, runs.candidate]
                .into_iter()
                .chain(runs.baselines)
                .map(PyRun)
                .collect(),
            runs.model,
            runs.checkpoint.map(PyCheckpointReport),
        ))
    })
}

#[pyfunction]
pub fn compare(
    py: Python<'_>,
    runs: Vec<PyRun>,
    options: String,
    tokenizer: Option<String>,
    model: Option<String>,
    checkpoint: Option<PyCheckpointReport>,
) -> PyResult<PyReport> {
    with_progress(py, "comparing", move |control| {
        let (runs, vocabulary) = (unwrapped(runs), vocabulary(tokenizer, model)?);
        let control = Control {
            vocabulary: vocabulary.as_deref(),
            ..control
        };
        let report = internal::compare_with(&runs[0], &runs[1], &runs[2..], &parse(&options)?, control)?;
        Ok(report.with_checkpoint(checkpoint.map(|checkpoint| checkpoint.0)).into())
    })
}

/// The first half of a comparison, for one shard.
#[pyfunction]
pub fn measure(py: Python<'_>, runs: Vec<PyRun>, options: String, tokenizer: Option<String>) -> PyResult<Vec<u8>> {
    with_progress(py, "measuring", move |control| {
        let (runs, vocabulary) = (unwrapped(runs), vocabulary(tokenizer, None)?);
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
        let vocabulary = vocabulary(tokenizer, None)?;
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
    serde_json::from_value(fields.into()).map_err(bad)
}

pub fn vocabulary(given: Option<String>, model: Option<String>) -> Result<Option<Vec<Vec<u8>>>> {
    Ok(tokenizer::token_bytes(
        given.as_deref().map(tokenizer::load).transpose()?,
        model.as_deref(),
    ))
}
