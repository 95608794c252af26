//! Puts a decision and its explanation into words and figures. It decides nothing.
//!
//! `body` is the JSON report, and `build` fills it. The other files each say one part of it.

pub mod body;
mod build;
pub mod checkpoint;
pub mod diagnosis;
mod doubts;
mod findings;
mod layers;
mod metrics;
mod notes;
mod rules;
pub mod sampled;
mod summary;
pub mod trace;

pub use build::{Contents, build};
