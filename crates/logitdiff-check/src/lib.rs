//! Finds the bugs in a running engine, with no reference model.
//!
//! A correct engine gives the same distribution for the same tokens, whatever else it does. So the same rows are asked
//! for in two ways: with a **trigger**, such as a cache hit or a batch, and plainly. A **relation** is one kind of
//! trigger. A **scenario** is a few requests that pull one, described by their lengths and not by their words. A
//! **trial** is a scenario sent once, with fresh words.
//!
//! A trial that differs is only a suspicion. It is repeated on fresh words, beside a control that lacks the trigger,
//! until it is confirmed or gone. Then the scenario is shrunk for as long as the fault stays.
//!
//! # The flow
//!
//! `flow` shows the steps on one screen. Each module uses only those above it.
//!
//! | module | does |
//! | --- | --- |
//! | `limits` | holds the numbers that decide a verdict |
//! | `scenario` | describes requests, and how to simplify them |
//! | `trials` | surveys the server, sends scenarios within the budget, and measures how the two ways differ |
//! | `relations` | lists each relation's scenarios, and says how it knows that their path was taken |
//! | `rows` | keeps the server's noise, confirms a suspicion about rows, and shrinks it |
//! | `draws` | holds drawn tokens against their own rows |
//! | `search` | decides what to send next, and collects faults and doubts |
//! | `replay` | writes and reads the file that shows a fault again |
//! | `report` | puts the result into words |
//!
//! This crate serves the `logitdiff` command and its Python package. Its API may change in any release.

mod draws;
mod flow;
mod limits;
mod relations;
mod replay;
mod report;
mod rows;
mod scenario;
mod search;
mod trials;

pub use flow::{Check, USUAL_BUDGET_SECONDS};
pub use report::CheckReport;
