//! The flows that may ask a model or a server, with their arguments as the Python package gives them.

use std::path::PathBuf;
use std::sync::Arc;

use logitdiff_check::{Check, USUAL_BUDGET_SECONDS};
use logitdiff_core::Result;
use logitdiff_sources::{
    self as sources, Context, Given, LiveModel, ModelScorer, Prompts, Recording, Settings, parse_memory,
    recording_precision,
};
use pyo3::prelude::*;

use crate::caller::Caller;
use crate::error::input_error;
use crate::function::FunctionScorer;
use crate::host;
use crate::interrupt::cancellable;
use crate::judging::parse;
use crate::report::PyReport;
use crate::run::PyRun;

/// One side of a comparison. The last two are the classes `LiveModule` and `Function` of `_sides.py`.
#[derive(FromPyObject)]
#[allow(clippy::large_enum_variant, reason = "a comparison has only a few sides")]
pub enum PyGiven {
    InMemory(PyRun),
    Named(PathBuf),
    LiveModule {
        index: usize,
        name: String,
        tokenizer: Option<String>,
        runs_as_given: bool,
    },
    Function {
        name: String,
        score: Py<PyAny>,
    },
}

/// The class `Settings` of `_options.py`.
#[derive(FromPyObject)]
pub struct PySettings {
    judging: String,
    prompts: Option<PathBuf>,
    token_ids: Option<Vec<Vec<u32>>>,
    checkpoint: Option<PathBuf>,
    tokenizer: Option<String>,
    trust_remote_code: bool,
    memory: Option<String>,
    long_prompt: bool,
}

#[pyfunction]
pub fn compare(py: Python<'_>, sides: Vec<PyGiven>, settings: PySettings, host: Py<PyAny>) -> PyResult<PyReport> {
    cancellable(py, move |caller| {
        let settings = settings.convert(host, &caller)?;
        let sides = convert_all(sides, &settings.context, &caller);
        sources::compare(sides, &settings).map(PyReport::from)
    })
}

/// The reference, and then its baselines.
#[pyfunction]
pub fn trusted_runs(
    py: Python<'_>,
    sides: Vec<PyGiven>,
    settings: PySettings,
    host: Py<PyAny>,
) -> PyResult<Vec<PyRun>> {
    cancellable(py, move |caller| {
        let settings = settings.convert(host, &caller)?;
        let runs = sources::get_runs(convert_all(sides, &settings.context, &caller), &settings)?;
        Ok([runs.reference].into_iter().chain(runs.baselines).map(PyRun).collect())
    })
}

#[pyfunction]
pub fn diagnose(
    py: Python<'_>,
    model: PyGiven,
    candidate: PyGiven,
    budget: f64,
    settings: PySettings,
    host: Py<PyAny>,
) -> PyResult<PyReport> {
    cancellable(py, move |caller| {
        let settings = settings.convert(host, &caller)?;
        let model = model.convert(&settings.context, &caller);
        let candidate = candidate.convert(&settings.context, &caller);
        sources::diagnose(model, candidate, budget, &settings).map(PyReport::from)
    })
}

#[pyfunction]
#[allow(clippy::too_many_arguments)]
pub fn record(
    py: Python<'_>,
    source: PathBuf,
    output: PathBuf,
    like: Option<PyGiven>,
    prompts: Option<PathBuf>,
    precision: Option<&str>,
    layers: Option<String>,
    mode: Option<String>,
    trust_remote_code: bool,
    memory: Option<String>,
    long_prompt: bool,
    host: Py<PyAny>,
) -> PyResult<()> {
    let precision = precision.map(recording_precision).transpose().map_err(input_error)?;
    cancellable(py, move |caller| {
        let context = Context {
            memory: memory.as_deref().map(parse_memory).transpose()?,
            ..host::context(host, &caller, trust_remote_code)
        };
        let like = like.map(|like| like.convert(&context, &caller));
        Recording {
            source,
            output,
            like,
            prompts: Prompts::new(prompts, long_prompt)?,
            precision,
            layers,
            mode,
        }
        .run(&context)
    })
}

#[pyfunction]
pub fn chat(py: Python<'_>, reference: PathBuf, candidate: PathBuf, host: Py<PyAny>) -> PyResult<PyReport> {
    cancellable(py, move |caller| {
        sources::check_chat(&reference, &candidate, &host::context(host, &caller, false)).map(PyReport::of)
    })
}

/// Returns the text of its `twin.json`.
#[pyfunction]
pub fn twin(py: Python<'_>, model: PathBuf, output: PathBuf, seed: u32, host: Py<PyAny>) -> PyResult<String> {
    cancellable(py, move |caller| {
        sources::make_twin(&model, &output, seed, &host::context(host, &caller, false)).map(|twin| twin.json)
    })
}

#[pyfunction]
pub fn weights(py: Python<'_>, reference: PathBuf, candidate: PathBuf, host: Py<PyAny>) -> PyResult<PyReport> {
    cancellable(py, move |caller| {
        let context = host::context(host, &caller, false);
        sources::check_weights(&reference, &candidate, &context).map(PyReport::of)
    })
}

#[pyfunction]
#[allow(clippy::too_many_arguments)]
pub fn check(
    py: Python<'_>,
    url: String,
    budget: Option<f64>,
    replay: Option<PathBuf>,
    reference: Option<PathBuf>,
    precision: Option<&str>,
    seed: Option<u32>,
    allow_changes: bool,
    trust_remote_code: bool,
    host: Py<PyAny>,
) -> PyResult<PyReport> {
    let check = Check {
        url,
        budget_seconds: budget.unwrap_or(USUAL_BUDGET_SECONDS),
        precision: precision.map(str::parse).transpose().map_err(input_error)?,
        seed,
        allows_changes: allow_changes,
        reference,
        replay,
        folder: PathBuf::new(),
        reports: Vec::new(),
    };
    cancellable(py, move |caller| {
        check
            .run(&host::context(host, &caller, trust_remote_code))
            .map(PyReport::of)
    })
}

fn convert_all(sides: Vec<PyGiven>, context: &Context, caller: &Arc<Caller>) -> Vec<Given> {
    sides.into_iter().map(|side| side.convert(context, caller)).collect()
}

impl PyGiven {
    fn convert(self, context: &Context, caller: &Arc<Caller>) -> Given {
        match self {
            Self::InMemory(run) => Given::InMemory(run.0),
            Self::Named(name) => Given::Named(name),
            Self::LiveModule {
                index,
                name,
                tokenizer,
                runs_as_given,
            } => {
                let model = LiveModel {
                    index,
                    name,
                    tokenizer,
                    runs_as_given,
                };
                Given::Scorer(Arc::new(ModelScorer::live(model, Arc::clone(&context.worker))))
            }
            Self::Function { name, score } => Given::Scorer(Arc::new(FunctionScorer {
                name,
                score: Arc::new(score),
                caller: Arc::clone(caller),
            })),
        }
    }
}

impl PySettings {
    fn convert(self, host: Py<PyAny>, caller: &Arc<Caller>) -> Result<Settings> {
        let prompts = match (self.prompts, self.token_ids) {
            (None, Some(ids)) if !self.long_prompt => Prompts::TokenIds(ids),
            (file, _) => Prompts::new(file, self.long_prompt)?,
        };
        Ok(Settings {
            options: parse(&self.judging)?,
            prompts,
            checkpoint: self.checkpoint,
            tokenizer: self.tokenizer,
            context: Context {
                memory: self.memory.as_deref().map(parse_memory).transpose()?,
                ..host::context(host, caller, self.trust_remote_code)
            },
        })
    }
}
