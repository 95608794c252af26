//! A report's forms, and what waivers make of it.

use std::path::PathBuf;

use logitdiff_core::Report;
use logitdiff_core::internal::Waivers;
use pyo3::prelude::*;

use crate::error::input_error;

#[pyclass(frozen, name = "Report")]
pub struct PyReport(Report);

impl From<Report> for PyReport {
    fn from(report: Report) -> Self {
        Self(report.with_keywords())
    }
}

#[pymethods]
impl PyReport {
    fn text(&self) -> String {
        self.0.to_string()
    }

    fn is_within_floor(&self) -> bool {
        self.0.is_within_floor()
    }

    fn json(&self) -> String {
        self.0.to_json()
    }

    fn html(&self, py: Python<'_>) -> String {
        py.detach(|| self.0.to_html())
    }

    fn markdown(&self) -> String {
        self.0.to_markdown()
    }

    fn junit(&self) -> String {
        self.0.to_junit()
    }
}

#[pyclass(frozen, name = "Waivers")]
pub struct PyWaivers(Waivers);

#[pymethods]
impl PyWaivers {
    #[new]
    fn new(path: PathBuf, platform: Option<&str>) -> PyResult<Self> {
        Waivers::load(&path, platform).map(Self).map_err(input_error)
    }

    fn review(&self, test: &str, report: &PyReport) -> Option<(bool, String)> {
        self.0.review(test, &report.0).map(|review| (review.excused, review.message))
    }
}
