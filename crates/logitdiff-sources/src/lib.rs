//! Turns a source into a run: a path, `hf:MODEL` or a server's URL. It also records, describes and audits one.
//!
//! The `logitdiff` command and the Python package both call this crate, and it parses no flags: what a user
//! should see goes to the [`Observer`] that each gives it. It serves those two alone, and its API may change in any release.

mod audit;
mod baseline;
mod cache;
mod checkpoint;
mod comparison;
mod description;
mod diagnosis;
mod http;
mod hub;
mod imitation;
mod input;
mod log_progress;
mod model;
mod observer;
mod prompts;
mod python;
mod recording;
mod scratch;
mod servers;
mod source;
mod source_options;
pub mod tokenizer;

pub use audit::{Audit, AuditReport, Document};
pub use cache::Cache;
pub use checkpoint::{Dequantised, check};
pub use comparison::{Given, Runs, Settings, open_comparison};
pub use description::{Description, describe};
pub use diagnosis::{open_candidate, search_for_cause};
pub use log_progress::LogProgress;
pub use model::Model;
pub use observer::Observer;
pub use recording::{Recording, recording_precision};
