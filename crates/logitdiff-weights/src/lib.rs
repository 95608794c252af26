//! Whether one checkpoint is a faithful copy of another, without running a model.
//!
//! `checkpoint` opens and decodes the files, `pairing` finds where each tensor went, `measure` streams each pair,
//! `assess` judges them, and `report` says it. `flow` shows all of it on one screen. `export` writes the candidate's
//! values under the reference's names, for the reference's code to run.

mod assess;
mod checkpoint;
mod export;
mod flow;
mod limits;
mod measure;
mod pairing;
mod report;

pub use flow::{Checked, check_weights};
pub use report::WeightsReport;
