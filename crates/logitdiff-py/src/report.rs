//! A report's forms, and what waivers make of it.

use std::any::Any;
use std::path::PathBuf;

use logitdiff_core::Report;
use logitdiff_core::internal::Waivers;
use logitdiff_core::internal::render::Forms;
use pyo3::prelude::*;
use pyo3::types::{PyTuple, PyType};

use crate::error::input_error;

#[pyclass(frozen, name = "Report", module = "logitdiff._native")]
pub struct PyReport(Contents);

enum Contents {
    Judged(Box<dyn Forms>),
    /// A pickle holds the finished forms, so it serves every kind of report and depends on no inner layout.
    Unpickled {
        text: String,
        json: String,
        html: String,
        markdown: String,
        junit: String,
    },
}

impl From<Report> for PyReport {
    fn from(report: Report) -> Self {
        Self::of(report)
    }
}

impl PyReport {
    pub fn of(report: impl Forms) -> Self {
        Self(Contents::Judged(Box::new(report)))
    }

    fn comparison(&self) -> Option<&Report> {
        let Contents::Judged(report) = &self.0 else { return None };
        (&**report as &dyn Any).downcast_ref()
    }
}

#[pymethods]
impl PyReport {
    #[new]
    fn unpickle(text: String, json: String, html: String, markdown: String, junit: String) -> Self {
        Self(Contents::Unpickled {
            text,
            json,
            html,
            markdown,
            junit,
        })
    }

    fn __reduce__<'py>(&self, py: Python<'py>) -> PyResult<(Bound<'py, PyType>, Bound<'py, PyTuple>)> {
        let forms = [self.text(), self.json(), self.html(py), self.markdown(), self.junit()];
        Ok((py.get_type::<Self>(), PyTuple::new(py, forms)?))
    }

    fn is_within_floor(&self) -> bool {
        self.comparison().is_some_and(Report::is_within_floor)
    }

    fn text(&self) -> String {
        match &self.0 {
            Contents::Judged(report) => report.text(),
            Contents::Unpickled { text, .. } => text.clone(),
        }
    }

    fn json(&self) -> String {
        match &self.0 {
            Contents::Judged(report) => report.json(),
            Contents::Unpickled { json, .. } => json.clone(),
        }
    }

    fn html(&self, py: Python<'_>) -> String {
        match &self.0 {
            Contents::Judged(report) => py.detach(|| report.html()),
            Contents::Unpickled { html, .. } => html.clone(),
        }
    }

    fn markdown(&self) -> String {
        match &self.0 {
            Contents::Judged(report) => report.markdown(),
            Contents::Unpickled { markdown, .. } => markdown.clone(),
        }
    }

    fn junit(&self) -> String {
        match &self.0 {
            Contents::Judged(report) => report.junit(),
            Contents::Unpickled { junit, .. } => junit.clone(),
        }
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
        self.0
            .review(test, report.comparison()?)
            .map(|review| (review.excused, review.message))
    }
}
