//! Says what was found in a job. `draft` gathers it step by step into the JSON report of `body`, `words` has the
//! sentences, and `forms` and `page` lay it out.

mod body;
mod draft;
mod forms;
mod page;
mod words;
mod worst;

pub use draft::Draft;
pub use forms::RolloutReport;
