//! Says what a check of weights found. `body` is the JSON report, `build` fills it with the sentences of `findings`,
//! `flaws`, `doubts` and `conventions`, and `forms` lays it out.

mod body;
mod build;
mod conventions;
mod doubts;
mod findings;
mod flaws;
mod forms;

pub use forms::WeightsReport;
