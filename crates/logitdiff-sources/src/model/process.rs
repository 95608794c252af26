//! The worker as a Python process, which reads requests on standard input and answers each on standard output.

use std::ffi::OsString;
use std::io::{self, BufRead, BufReader, Write};
use std::process::{Child, ChildStdout, Command, ExitStatus, Stdio};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::{Duration, Instant};

use logitdiff_core::{Error, Result, Run};

use super::protocol::{WorkerAnswer, WorkerRequest};
use super::worker::Worker;
use crate::observer::Observer;

const INSTALL: &str =
    "Run `pip install '.[transformers]'` in logitdiff's repository, or set LOGITDIFF_PYTHON to a Python that has it.";

/// A `torch.py` in the current folder must not be imported, and Python 3.10 has no setting for that.
const LAUNCHER: &str = "\
import sys
sys.path[:] = [folder for folder in sys.path if folder]
import importlib.util, runpy
if not importlib.util.find_spec('logitdiff'): sys.exit(87)
runpy.run_module('logitdiff._worker', run_name='__main__')";
/// The launcher's exit code where the package is missing.
const NO_PACKAGE: i32 = 87;

const BETWEEN_CHECKS: Duration = Duration::from_millis(20);
/// How long the process may take to end once it is asked to, before it is killed. A search finishes a forward pass and
/// hands over what it has found. Any other request only has an unfinished file to remove.
const TO_END_A_SEARCH: Duration = Duration::from_secs(60);
const TO_END_OTHER_WORK: Duration = Duration::from_millis(700);
/// The worker itself stops a template sooner, unless that is stuck in a single operation. This includes its imports.
const LONGEST_RENDERING: Duration = Duration::from_secs(60);
const ENDLESS_TEMPLATE: &str =
    r#"{"error": {"cause": "its chat template does not end", "next_step": "Do not trust it."}}"#;

/// The process starts with the first request and stays for the next, so that torch is imported only once.
pub struct WorkerProcess {
    interpreter: OsString,
    hides_torch: bool,
    observer: Arc<dyn Observer>,
    running: Mutex<Option<Process>>,
}

impl WorkerProcess {
    pub fn new(interpreter: OsString, observer: Arc<dyn Observer>) -> Self {
        Self {
            interpreter,
            hides_torch: false,
            observer,
            running: Mutex::default(),
        }
    }

    /// With the Python that `LOGITDIFF_PYTHON` names, or else the one on the PATH.
    pub fn from_environment(observer: Arc<dyn Observer>) -> Self {
        let on_path = if cfg!(windows) { "python" } else { "python3" };
        let named = std::env::var_os("LOGITDIFF_PYTHON").filter(|path| !path.is_empty());
        Self::new(named.unwrap_or(on_path.into()), observer)
    }

    /// transformers imports torch if it finds that, which takes several times as long as a whole check of a tokenizer.
    pub fn without_torch(self) -> Self {
        Self {
            hides_torch: true,
            ..self
        }
    }

    fn unusable(&self, why: &str) -> Error {
        let python = self.interpreter.display();
        Error::of_source(
            format!("an hf: source needs the logitdiff Python package, but {python} {why}"),
            INSTALL,
        )
    }

    fn ended_without_answer(&self, status: ExitStatus) -> Error {
        match status.code() {
            _ if self.observer.is_cancelled() => Error::interrupted(),
            Some(NO_PACKAGE) => self.unusable("does not have it"),
            Some(code) => self.unusable(&format!("ended with exit code {code} before it answered")),
            None => Error::of_source(
                format!("the Python process that ran it was killed ({status}), most likely for lack of memory"),
                "Add ,precision=bf16 or ,device=auto to the source, or give shorter prompts.",
            ),
        }
    }
}

impl Worker for WorkerProcess {
    fn interpreter(&self) -> Result<OsString> {
        Ok(self.interpreter.clone())
    }

    fn ask(&self, request: &WorkerRequest, _candidate: Option<&Run>) -> Result<String> {
        let mut running = self.running.lock().expect("no request panics");
        let mut process = match running.take() {
            Some(process) => process,
            None => Process::start(&self.interpreter, self.hides_torch)
                .map_err(|error| self.unusable(&format!("cannot be started: {error}")))?,
        };
        if let Some(answer) = process.ask(request, self.observer.as_ref()) {
            *running = Some(process);
            return Ok(answer);
        }
        match process.child.wait() {
            Ok(status) => Err(self.ended_without_answer(status)),
            Err(error) => Err(self.unusable(&format!("cannot be waited for: {error}"))),
        }
    }
}

struct Process {
    child: Child,
    answers: Receiver<String>,
}

impl Process {
    /// It ends when its input closes, so it cannot outlive this process however that ends.
    fn start(interpreter: &OsString, hides_torch: bool) -> io::Result<Self> {
        let mut child = Command::new(interpreter)
            .args(["-c", LAUNCHER])
            .args(hides_torch.then_some("--without-torch"))
            // A server's key is none of a model's business.
            .env_remove("LOGITDIFF_API_KEY")
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()?;
        let output = child.stdout.take().expect("it was piped");
        let (sender, answers) = mpsc::channel();
        thread::spawn(move || pass_on_answers(output, &sender));
        Ok(Self { child, answers })
    }

    /// None if the process ends without an answer.
    fn ask(&mut self, request: &WorkerRequest, observer: &dyn Observer) -> Option<String> {
        // If this fails, the process has ended, which the loop below notices.
        let _ = self.child.stdin.as_mut()?.write_all(request.to_line().as_bytes());
        let time_to_end = match request {
            WorkerRequest::Search(_) => TO_END_A_SEARCH,
            _ => TO_END_OTHER_WORK,
        };
        let (start, mut cancelled_at) = (Instant::now(), None);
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
            if matches!(request, WorkerRequest::Render(_)) && start.elapsed() > LONGEST_RENDERING {
                let _ = self.child.kill();
                return Some(ENDLESS_TEMPLATE.to_owned());
            }
            if observer.is_cancelled() {
                drop(self.child.stdin.take());
                if cancelled_at.get_or_insert_with(Instant::now).elapsed() > time_to_end {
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

/// A line that is no answer was printed while Python started.
fn pass_on_answers(output: ChildStdout, answers: &Sender<String>) {
    for line in BufReader::new(output).split(b'\n').map_while(io::Result::ok) {
        if serde_json::from_slice::<WorkerAnswer<serde::de::IgnoredAny>>(&line).is_ok() {
            let _ = answers.send(String::from_utf8_lossy(&line).into_owned());
        }
    }
}
