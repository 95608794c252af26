//! The Python thread that called us, as the thread that does the work sees it.

use std::io::{Write, stderr};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, Sender};

use logitdiff_core::{Error, Result};
use logitdiff_files::printing::printable;
use logitdiff_sources::{LogProgress, Observer, Progress};
use pyo3::prelude::*;

/// Python code for the calling thread to run. It hands its own result back, unless it raises.
pub type PythonCall = Box<dyn FnOnce(Python<'_>) -> PyResult<()> + Send>;

/// What the working thread tells the calling one.
pub enum Event {
    Call(PythonCall),
    Finished,
}

pub struct Caller {
    pub cancelled: Arc<AtomicBool>,
    pub events: Sender<Event>,
}

impl Caller {
    /// Runs a model or a user's function on the calling thread, and waits for it.
    ///
    /// Only that thread gets Ctrl-C, and frameworks keep their current device and stream by thread. If `call` raises,
    /// the work here is interrupted, and the caller gets that very exception.
    pub fn run_python<T: Send + 'static>(
        &self,
        call: impl FnOnce(Python<'_>) -> PyResult<T> + Send + 'static,
    ) -> Result<T> {
        let (sender, result) = mpsc::channel();
        let call: PythonCall = Box::new(move |py| {
            let _ = sender.send(call(py)?);
            Ok(())
        });
        self.events.send(Event::Call(call)).map_err(|_| Error::interrupted())?;
        result.recv().map_err(|_| Error::interrupted())
    }
}

impl Observer for Caller {
    fn note(&self, note: &str) {
        // A note that cannot be shown is no reason to stop.
        let _ = writeln!(stderr(), "logitdiff: {}", printable(note));
    }

    fn start(&self, task: &str, steps: usize) -> Box<dyn Fn(usize) + Sync> {
        LogProgress::of_steps(task, steps)
    }

    fn progress(&self, task: &str) -> Progress<'_> {
        let log = LogProgress::new(task);
        Box::new(move |done, total| {
            log.show(done, total);
            !self.is_cancelled()
        })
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
