//! Checks of checkpoints.

use std::path::PathBuf;

use logitdiff_core::internal::Control;
use logitdiff_sources::{Dequantised, LogProgress, Model, Observer, check};
use pyo3::prelude::*;

use crate::caller::Caller;
use crate::error::input_error;
use crate::interrupt::cancellable;
use crate::report::{PyCheckpointReport, PyReport};

#[pyclass(frozen, name = "Dequantised")]
pub struct PyDequantised(Dequantised);

#[pymethods]
impl PyDequantised {
    #[new]
    fn new(py: Python<'_>, model: &str, checkpoint: PathBuf) -> PyResult<Self> {
        let model = Model::parse(model.trim_start_matches("hf:"), false).map_err(input_error)?;
        cancellable(py, move |cancelled| {
            Dequantised::new(&model, &checkpoint, &Caller { cancelled }).map(Self)
        })
    }

    fn folder(&self) -> PyResult<String> {
        self.0.folder().map_err(input_error)
    }

    fn report(&self) -> PyCheckpointReport {
        PyCheckpointReport(self.0.report.clone())
    }
}

#[pyfunction]
pub fn weights(py: Python<'_>, reference: PathBuf, candidate: PathBuf) -> PyResult<PyReport> {
    cancellable(py, move |cancelled| {
        let caller = Caller { cancelled };
        let log = LogProgress::new("comparing weights");
        let progress = |done, total| {
            log.show(done, total);
            !caller.is_cancelled()
        };
        let checked = check(
            &reference,
            &candidate,
            &caller,
            Control {
                progress: Some(&progress),
                ..Control::default()
            },
        )?;
        Ok(PyReport::of(checked.report))
    })
}
