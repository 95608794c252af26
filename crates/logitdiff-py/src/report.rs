//! A report's forms, and what waivers make of it.

use std::any::Any;
use std::path::PathBuf;

use logitdiff_core::Report;
use logitdiff_core::internal::{CheckpointReport, Forms, Waivers};
use pyo3::prelude::*;

use crate::error::input_error;

#[pyclass(frozen, name = "Report")]
pub struct PyReport(pub Box<dyn Forms>);

impl From<Report> for PyReport {
    fn from(report: Report) -> Self {
        Self(Box::new(report.with_keywords()))
    }
}

impl PyReport {
    pub fn of_kind<Kind: Forms>(&self) -> Option<&Kind> {
        (&*self.0 as &dyn Any).downcast_ref()
    }
}

#[pymethods]
impl PyReport {
    fn text(&self) -> String {
        self.0.text()
    }

    fn is_within_floor(&self) -> bool {
        self.of_kind().is_some_and(Report::is_within_floor)
    }

    fn json(&self) -> String {
        self.0.json()
    }

    fn html(&self, py: Python<'_>) -> String {
        py.detach(|| self.0.html())
    }

    fn markdown(&self) -> String {
        self.0.markdown()
    }

    fn junit(&self) -> String {
        self.0.junit()
    }
}

/// What a comparison's report says of the candidate's checkpoint.
#[pyclass(frozen, from_py_object, name = "CheckpointReport")]
#[derive(Clone)]
pub struct PyCheckpointReport(pub CheckpointReport);

#[pyclass(frozen, name = "Waivers")]
pub struct PyWaivers(Waivers);

#[pymethods]
impl PyWaivers {
    #[new]
    fn new(path: PathBuf, platform: Option<&str>) -> PyResult<Self> {
        Waivers::load(&path, platform).map(Self).map_err(input_error)
    }

    fn review(&self, test: &str, report: &PyReport) -> Option<(bool, String)> {
        self.0.review(test, report.of_kind()?).map(|review| (review.excused, review.message))
    }
}
