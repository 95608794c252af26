//! Puts a search into words. `body` is the JSON report, which `build` assembles from the findings of `rows`, `draws` and
//! any `reference`, each relation's `coverage`, the `doubts` and the `remarks`. `forms` lays it out, and `curl` writes
//! requests as commands.

mod body;
mod build;
mod coverage;
mod curl;
mod doubts;
mod draws;
mod forms;
mod occasion;
mod reference;
mod remarks;
mod rows;

pub use build::report;
pub use forms::CheckReport;
pub use occasion::Occasion;
