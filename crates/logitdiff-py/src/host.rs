//! The worker in the caller's own process, which saves starting a second Python and can run live modules.

use std::ffi::OsString;
use std::sync::{Arc, OnceLock};

use logitdiff_core::{Result, Run};
use logitdiff_sources::{Context, Worker, WorkerProcess, WorkerRequest};
use pyo3::prelude::*;

use crate::caller::Caller;
use crate::run::PyRun;

/// `host` is a `Host` of the Python package's `_host.py`.
pub fn context(host: Py<PyAny>, caller: &Arc<Caller>, trust_remote_code: bool) -> Context {
    let worker = HostWorker {
        host: Arc::new(host),
        caller: Arc::clone(caller),
        other_process: OnceLock::new(),
    };
    Context {
        observer: caller.clone(),
        worker: Arc::new(worker),
        trust_remote_code,
        memory: None,
    }
}

struct HostWorker {
    host: Arc<Py<PyAny>>,
    caller: Arc<Caller>,
    other_process: OnceLock<WorkerProcess>,
}

impl Worker for HostWorker {
    fn interpreter(&self) -> Result<OsString> {
        match self.other_python()? {
            Some(python) => Ok(python),
            None => self
                .caller
                .run_python(|py| py.import("sys")?.getattr("executable")?.extract()),
        }
    }

    fn ask(&self, request: &WorkerRequest, candidate: Option<&Run>) -> Result<String> {
        if !request.needs_callers_memory()
            && let Some(python) = self.other_python()?
        {
            let process = self
                .other_process
                .get_or_init(|| WorkerProcess::new(python, self.caller.clone()));
            return process.ask(request, None);
        }
        let host = Arc::clone(&self.host);
        let arguments = (request.to_line(), candidate.cloned().map(PyRun));
        self.caller
            .run_python(move |py| host.call_method1(py, "answer", arguments)?.extract(py))
    }
}

impl HostWorker {
    /// The Python that must run `hf:` models in place of this one, if any.
    fn other_python(&self) -> Result<Option<OsString>> {
        let host = Arc::clone(&self.host);
        self.caller
            .run_python(move |py| host.getattr(py, "other_python")?.extract(py))
    }
}
