//! The way to the Python code that runs models.

use logitdiff_core::{Result, Run};

use super::protocol::WorkerRequest;

/// The command starts a process for this. The Python package calls the same code in its own process.
pub trait Worker: Send + Sync {
    /// Returns the line of the answer. `candidate` is the run that a search is about.
    fn ask(&self, request: &WorkerRequest, candidate: Option<&Run>) -> Result<String>;
}
