//! Batches from RL training: is the trainer's policy the one that sampled?
//!
//! `read` turns dumps into a `Batch`, `assess` gives it a verdict, `history` holds each step against the earlier ones,
//! and `report` says it. `flow` shows all of it on one screen.

mod assess;
mod batch;
mod flow;
mod history;
mod limits;
mod metrics;
mod read;
mod report;

pub use flow::{Dump, RolloutOptions, rollouts};
pub use read::Keys;
pub use report::RolloutReport;
