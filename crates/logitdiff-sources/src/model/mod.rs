//! Transformers models, which a worker written in Python runs.
//!
//! Four things are kept apart. `spec` is what the user wrote. `protocol` is what goes to the worker and what comes
//! back. `worker` is the way there, which for the command is a `process`. `scorer` joins them into a
//! [`Scorer`](crate::Scorer). `library` asks a worker what `chat` needs, and `twin` asks it for a twin.

mod cache;
mod library;
mod process;
mod protocol;
#[cfg(test)]
mod python_types;
mod scorer;
mod spec;
mod twin;
mod worker;

pub use cache::Cache;
pub use library::PythonLibrary;
pub use process::WorkerProcess;
pub use protocol::WorkerRequest;
pub use scorer::ModelScorer;
pub use spec::{LiveModel, Spec};
pub use twin::write_twin;
pub use worker::Worker;
