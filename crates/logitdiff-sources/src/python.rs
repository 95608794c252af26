//! The Python processes that run a model.

use std::ffi::OsString;
use std::io::{self, Write};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::time::{Duration, Instant};
use std::{fmt, thread};

use logitdiff_core::{Error, Result};
use serde_json::Value;

use crate::observer::Observer;

const INSTALL: &str =
    "Run `pip install '.[transformers]'` in logitdiff's repository, or set LOGITDIFF_PYTHON to a Python that has it.";

const BETWEEN_CHECKS: Duration = Duration::from_millis(20);

pub struct Worker {
    module: &'static str,
    /// How long it may take to end once it is asked to, before it is killed.
    patience: Duration,
    /// The cause of the error if it fails.
    failure: &'static str,
}

/// It only has an unfinished file to remove.
pub const RECORDER: Worker =
    Worker { module: "logitdiff._record", patience: Duration::from_millis(700), failure: "nothing was recorded" };
/// The hub's library goes on with a download that was cut off.
pub const FETCHER: Worker =
    Worker { module: "logitdiff._fetch", patience: Duration::from_millis(700), failure: "the message above says why" };
/// It finishes a forward pass, and then hands over what it has found.
pub const SEARCH: Worker =
    Worker { module: "logitdiff._diagnose", patience: Duration::from_secs(60), failure: "nothing was diagnosed" };

pub fn run(worker: &Worker, job: &Value, observer: &dyn Observer) -> Result<()> {
    let default = if cfg!(windows) { "python" } else { "python3" };
    let python =
        std::env::var_os("LOGITDIFF_PYTHON").filter(|path| !path.is_empty()).unwrap_or_else(|| OsString::from(default));
    let unusable = |cause: &dyn fmt::Display| {
        Error::of_source(
            format!("an hf: source needs the logitdiff Python package, but {} {cause}", python.display()),
            INSTALL,
        )
    };
    let command = |arguments: [&str; 2]| {
        let mut command = Command::new(&python);
        // A `torch.py` in the current folder must not be imported, and a server's key is none of a model's business.
        command.args(arguments).env("PYTHONSAFEPATH", "1").env_remove("LOGITDIFF_API_KEY").stdout(Stdio::null());
        command
    };
    let found = command(["-c", "import logitdiff._record"]).stdin(Stdio::null()).stderr(Stdio::null()).status();
    if !found.map_err(|error| unusable(&format!("cannot be started: {error}")))?.success() {
        return Err(unusable(&"does not have it"));
    }
    let child = command(["-m", worker.module]).arg("--end-with-input").stdin(Stdio::piped()).spawn();
    let status = child.and_then(|child| supervise(child, job, worker.patience, observer));
    let status = status.map_err(|error| unusable(&format!("cannot be started: {error}")))?;
    match status.code() {
        Some(0) => Ok(()),
        _ if observer.is_cancelled() => Err(Error::interrupted()),
        Some(_) => Err(Error::of_source(worker.failure, "The message above says why.")),
        None => Err(Error::of_source(
            format!("the recorder was killed ({status}), most likely for lack of memory"),
            "Add ,precision=bf16 or ,device=auto to the source, or give shorter prompts.",
        )),
    }
}

/// The recorder ends when its input closes, so it cannot outlive this process however that ends.
fn supervise(mut child: Child, job: &Value, patience: Duration, observer: &dyn Observer) -> io::Result<ExitStatus> {
    let mut input = child.stdin.take();
    // A recorder that stops before it has read its job says why itself.
    let _ = input.as_mut().map(|input| input.write_all(format!("{job}\n").as_bytes()));
    let mut cancelled_at = None;
    loop {
        if let Some(status) = child.try_wait()? {
            return Ok(status);
        }
        if observer.is_cancelled() {
            drop(input.take());
            if cancelled_at.get_or_insert_with(Instant::now).elapsed() > patience {
                child.kill()?;
            }
        }
        thread::sleep(BETWEEN_CHECKS);
    }
}
