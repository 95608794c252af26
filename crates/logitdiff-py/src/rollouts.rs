//! RL batches, from paths and from arrays.

use std::collections::BTreeMap;
use std::path::PathBuf;

use logitdiff_core::internal::Control;
use logitdiff_files::Spelling;
use logitdiff_files::tensor::Tensors;
use logitdiff_rollouts::{Dump, Keys, RolloutOptions, RolloutReport};
use pyo3::prelude::*;

use crate::error::input_error;
use crate::interrupt::with_progress;
use crate::judging::{parse, vocabulary};
use crate::report::PyReport;
use crate::run::view;

#[derive(FromPyObject)]
pub enum Given<'py> {
    Arrays(BTreeMap<String, (Bound<'py, PyAny>, String)>),
    Path(PathBuf),
}

impl Given<'_> {
    fn into_dump(self) -> PyResult<Dump> {
        match self {
            Self::Path(path) => Ok(Dump::Path(path)),
            Self::Arrays(arrays) => {
                let views = arrays
                    .into_iter()
                    .map(|(key, (array, dtype))| Ok((key, view("the batch", &array, &dtype)?)));
                Ok(Dump::Arrays(Tensors {
                    views: views.collect::<PyResult<_>>()?,
                    ..Tensors::default()
                }))
            }
        }
    }
}

/// `keys` are those of the trainer, the sampler, the mask and the tokens. `reports` are baselines, as JSON.
#[pyfunction]
pub fn rollouts(
    py: Python<'_>,
    dump: Given<'_>,
    keys: [Option<String>; 4],
    baselines: Vec<PathBuf>,
    reports: Vec<String>,
    options: &str,
    tokenizer: Option<String>,
) -> PyResult<PyReport> {
    let [trainer, sampler, mask, tokens] = keys;
    let reported = reports.iter().map(|report| RolloutReport::baseline_from_json(report));
    let not_of_rollouts = || {
        input_error(logitdiff_core::Error::usage(
            "a baseline is a report of something else",
            "Give one of rollouts().",
        ))
    };
    let options = RolloutOptions {
        keys: Keys {
            trainer,
            sampler,
            mask,
            tokens,
        },
        precision: parse(options).map_err(input_error)?.precision,
        baselines,
        spelling: Spelling::Python,
        reported: reported.collect::<Option<_>>().ok_or_else(not_of_rollouts)?,
    };
    let dump = dump.into_dump()?;
    with_progress(py, "judging steps", move |control| {
        let vocabulary = vocabulary(tokenizer)?;
        let report = logitdiff_rollouts::rollouts(
            &dump,
            &options,
            Control {
                vocabulary: vocabulary.as_deref(),
                ..control
            },
        )?;
        Ok(PyReport::of(report))
    })
}
