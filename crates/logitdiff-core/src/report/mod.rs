//! Puts a decision and its explanation into words and figures. It decides nothing.
//!
//! `body` is the JSON report, and `build` fills it. Each other file words one part of it.
//!
//! A summary is a clause in lower case, since it serves as a headline and inside other sentences. Evidence and notes
//! are sentences. Every number comes with its meaning, and an option is named through a `Flag`, never as literal text.

pub mod body;
mod build;
pub mod checkpoint;
pub mod diagnosis;
mod doubts;
mod findings;
mod layers;
mod metrics;
mod notes;
pub mod ops;
mod partings;
mod rules;
pub mod sampled;
mod summary;
pub mod trace;

pub use build::{Contents, build};
