//! Puts a search into words. `body` is the JSON report, which `build` assembles from `rows`, `draws` and `coverage`.
//! `forms` lays it out, and `curl` writes requests as commands.

mod body;
mod build;
mod coverage;
mod curl;
mod draws;
mod forms;
mod rows;

pub use build::{Occasion, report};
pub use forms::CheckReport;
