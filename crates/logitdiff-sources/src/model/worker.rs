//! The way to the Python code that runs models.

use std::ffi::OsString;

use logitdiff_core::{Error, Result, Run};
use serde::de::DeserializeOwned;

use super::protocol::{WorkerAnswer, WorkerRequest};
use crate::scorer::Answer;

/// The command starts a process for this. The Python package calls the same code in its own process.
pub trait Worker: Send + Sync {
    /// The Python in which another worker can be started.
    fn interpreter(&self) -> Result<OsString>;

    /// Returns the line of the answer. `candidate` is the run that a search is about.
    fn ask(&self, request: &WorkerRequest, candidate: Option<&Run>) -> Result<String>;
}

pub fn ask<Reply: DeserializeOwned>(
    worker: &dyn Worker,
    request: &WorkerRequest,
    candidate: Option<&Run>,
) -> Result<Answer<Reply>> {
    match serde_json::from_str(&worker.ask(request, candidate)?).map_err(unreadable_answer)? {
        WorkerAnswer::Ok(reply) => Ok(Answer::Given(reply)),
        WorkerAnswer::Declined(reason) => Ok(Answer::Declined(reason)),
        WorkerAnswer::Error { cause, next_step } => Err(Error::of_source(cause, next_step)),
    }
}

pub fn unreadable_answer(error: serde_json::Error) -> Error {
    let next_step = "Install the same version of the logitdiff command and the logitdiff package.";
    Error::of_source(format!("the worker's answer cannot be read: {error}"), next_step)
}
