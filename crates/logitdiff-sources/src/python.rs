//! The Python processes that run a model. Each takes jobs as lines of JSON, and answers each with a line.

use std::ffi::OsString;
use std::io::{self, BufRead, BufReader, Write};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};
use std::{fmt, thread};

use logitdiff_core::{Error, Result};
use serde_json::Value;

use crate::observer::Observer;

const INSTALL: &str =
    "Run `pip install '.[transformers]'` in logitdiff's repository, or set LOGITDIFF_PYTHON to a Python that has it.";

/// Starts the module that its first argument names. A `torch.py` in the current folder must not be imported, and
/// Python 3.10 has no setting for that.
const LAUNCHER: &str = "\
import sys
sys.path[:] = [folder for folder in sys.path if folder]
import importlib.util, runpy
if not importlib.util.find_spec('logitdiff'): sys.exit(87)
runpy.run_module(sys.argv[1], run_name='__main__')";
/// The launcher's exit code where the package is missing.
const NO_PACKAGE: i32 = 87;

const BETWEEN_CHECKS: Duration = Duration::from_millis(20);

pub struct Worker {
    module: &'static str,
    /// How long it may take to end once it is asked to, before it is killed.
    patience: Duration,
    /// The cause of the error if it fails.
    failure: &'static str,
}

/// It only has an unfinished file to remove.
pub const RECORDER: Worker = Worker {
    module: "logitdiff._record",
    patience: Duration::from_millis(700),
    failure: "nothing was recorded",
};
/// The hub's library goes on with a download that was cut off.
pub const FETCHER: Worker = Worker {
    module: "logitdiff._fetch",
    patience: Duration::from_millis(700),
    failure: "the message above says why",
};
/// It finishes a forward pass, and then hands over what it has found.
pub const SEARCH: Worker = Worker {
    module: "logitdiff._diagnose",
    patience: Duration::from_secs(60),
    failure: "nothing was diagnosed",
};

/// A process that stays for the next job, so that torch is imported and a model is loaded only once. Clones share it, and
/// it ends with the last of them.
#[derive(Clone, Default)]
pub struct Python(Arc<Mutex<Option<Process>>>);

impl Python {
    /// Returns the worker's answer.
    pub fn run(&self, worker: &Worker, job: &Value, observer: &dyn Observer) -> Result<Value> {
        let mut kept = self.0.lock().expect("no job panics");
        let mut process = match kept.take().filter(|process| process.module == worker.module) {
            Some(process) => process,
            None => Process::start(worker.module).map_err(|error| unusable(&format!("cannot be started: {error}")))?,
        };
        if let Some(answer) = process.ask(job, worker.patience, observer) {
            *kept = Some(process);
            return Ok(answer);
        }
        let status = process
            .child
            .wait()
            .map_err(|error| unusable(&format!("cannot be waited for: {error}")))?;
        Err(if observer.is_cancelled() {
            Error::interrupted()
        } else {
            failure(worker, status)
        })
    }
}

struct Process {
    module: &'static str,
    child: Child,
    answers: Receiver<Value>,
}

impl Process {
    /// It ends when its input closes, so it cannot outlive this process however that ends.
    fn start(module: &'static str) -> io::Result<Self> {
        let mut command = Command::new(interpreter());
        // A server's key is none of a model's business.
        command
            .args(["-c", LAUNCHER, module, "--end-with-input"])
            .env_remove("LOGITDIFF_API_KEY");
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?;
        let output = BufReader::new(child.stdout.take().expect("it was piped"));
        let (sender, answers) = mpsc::channel();
        thread::spawn(move || {
            // Anything else there was printed while Python started.
            for line in output.split(b'\n').map_while(io::Result::ok) {
                if let Some(answer) = serde_json::from_slice(&line).ok().filter(Value::is_object) {
                    let _ = sender.send(answer);
                }
            }
        });
        Ok(Self { module, child, answers })
    }

    /// None if the process ends without an answer.
    fn ask(&mut self, job: &Value, patience: Duration, observer: &dyn Observer) -> Option<Value> {
        // A process that stops before it has read its job says why itself.
        let _ = self.child.stdin.as_mut()?.write_all(format!("{job}\n").as_bytes());
        let mut cancelled_at = None;
        loop {
            match self.answers.recv_timeout(BETWEEN_CHECKS) {
                Ok(answer) => return Some(answer),
                Err(RecvTimeoutError::Disconnected) => return None,
                Err(RecvTimeoutError::Timeout) => {}
            }
            // Its own children may keep its output open after it has died.
            if !matches!(self.child.try_wait(), Ok(None)) {
                return self.answers.recv_timeout(BETWEEN_CHECKS).ok();
            }
            if observer.is_cancelled() {
                drop(self.child.stdin.take());
                if cancelled_at.get_or_insert_with(Instant::now).elapsed() > patience {
                    let _ = self.child.kill();
                }
            }
        }
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        // Waiting closes its input, which ends it.
        let _ = self.child.wait();
    }
}

fn interpreter() -> OsString {
    let default = if cfg!(windows) { "python" } else { "python3" };
    std::env::var_os("LOGITDIFF_PYTHON")
        .filter(|path| !path.is_empty())
        .unwrap_or_else(|| default.into())
}

fn unusable(cause: &dyn fmt::Display) -> Error {
    let cause = format!(
        "an hf: source needs the logitdiff Python package, but {} {cause}",
        interpreter().display()
    );
    Error::of_source(cause, INSTALL)
}

fn failure(worker: &Worker, status: ExitStatus) -> Error {
    match status.code() {
        Some(NO_PACKAGE) => unusable(&"does not have it"),
        Some(_) => Error::of_source(worker.failure, "The message above says why."),
        None => Error::of_source(
            format!("the recorder was killed ({status}), most likely for lack of memory"),
            "Add ,precision=bf16 or ,device=auto to the source, or give shorter prompts.",
        ),
    }
}
