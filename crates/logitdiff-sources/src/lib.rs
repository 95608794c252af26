//! Turns a source into a run: a path, `hf:MODEL` or a server's URL.
//!
//! The `logitdiff` command and the Python package both call this crate, and it knows neither flags nor terminals: what
//! a user should see goes to an [`Observer`]. It serves those two alone, and its API may change in any release.

mod baseline;
mod cache;
mod checkpoint;
mod comparison;
mod diagnosis;
mod http;
mod hub;
mod imitation;
mod input;
mod model;
mod observer;
mod prompts;
mod python;
mod scratch;
mod servers;
mod source;
mod source_options;
pub mod tokenizer;

pub use cache::Cache;
pub use checkpoint::{Dequantised, check};
pub use comparison::{Given, Runs, Settings, open_comparison};
pub use diagnosis::{open_candidate, search_for_cause};
pub use imitation::Imitation;
pub use input::Input;
pub use model::Model;
pub use observer::Observer;
pub use servers::{Address, ProbeOutcome, Server};
pub use source::{Source, refuse_missing_prefix};
