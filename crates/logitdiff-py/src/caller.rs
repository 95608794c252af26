//! How Python's caller hears of work that is going on, and stops it.

use std::io::{Write, stderr};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use logitdiff_files::printing::printable;
use logitdiff_sources::{LogProgress, Observer};
use pyo3::prelude::*;

pub struct Caller {
    pub cancelled: Arc<AtomicBool>,
}

impl Observer for Caller {
    fn note(&self, note: &str) {
        // A note that cannot be shown is no reason to stop.
        let _ = writeln!(stderr(), "logitdiff: {}", printable(note));
    }

    fn start(&self, task: &str, steps: usize) -> Box<dyn Fn(usize) + Sync> {
        LogProgress::of_steps(task, steps)
    }

    fn is_cancelled(&self) -> bool {
        self.cancelled.load(Ordering::Relaxed)
    }
}

/// The same lines for work that is done in Python.
#[pyclass(frozen, name = "LogProgress")]
pub struct PyLogProgress(Box<dyn Fn(usize) + Send + Sync>);

#[pymethods]
impl PyLogProgress {
    #[new]
    fn new(task: &str, total: usize) -> Self {
        Self(LogProgress::of_steps(task, total))
    }

    fn advance(&self, steps: usize) {
        self.0(steps);
    }
}
