//! Gets runs from models and servers, and holds the flows that the command and the Python package share.
//!
//! Whatever can be asked for a run is a [`Scorer`]: a transformers model in a Python worker (`model`), an inference
//! server (`servers`), or a Python callable, which the Python package implements. A scorer does not know why it is
//! asked. `source` turns what the user wrote into a run or a scorer, and holds the list of the kinds of scorer.
//!
//! `comparison` plans which scorer is asked for what, and carries the plan out. `flows` shows each command on one
//! screen: [`compare`], [`diagnose`], [`Recording`], [`check_weights`], [`check_chat`] and [`make_twin`].
//! [`Audit`] checks a server's replies.
//!
//! This crate parses no flags and prints nothing: what a user should see goes to the [`Observer`] that the front end
//! gives it. It serves those two front ends alone, and its API may change in any release.

mod audit;
mod comparison;
mod description;
mod flows;
mod http;
mod hub;
mod inputs;
mod log_progress;
mod memory;
mod model;
mod observer;
mod outputs;
mod prompts;
mod scorer;
mod scratch;
mod servers;
mod source;
mod source_options;
pub mod tokenizer;
mod twin;

pub use audit::{Audit, AuditReport, Document};
pub use comparison::{Runs, Settings, unless_interrupted};
pub use description::{Description, describe};
pub use flows::{Recording, check_chat, check_weights, compare, diagnose, get_runs, make_twin, recording_precision};
pub use inputs::{Input, protect_inputs};
pub use log_progress::LogProgress;
pub use memory::parse_memory;
pub use model::{Cache, LiveModel, ModelScorer, Worker, WorkerProcess, WorkerRequest};
pub use observer::{Observer, Progress};
pub use prompts::{Prompts, Sequences};
pub use scorer::{Abilities, Answer, Request, Scored, Scorer};
pub use servers::live;
pub use source::{Context, Given};
pub use twin::Twin;
