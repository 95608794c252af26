//! Gets the runs of a comparison, so that every side scores the same tokens.
//!
//! `plan` decides who is asked for what, before anything is run. `runs` carries the plan out. `baseline` adds the run
//! that shows the noise, and `checkpoint` lets the reference run on the candidate's own weights.

mod around_the_model;
mod baseline;
mod checkpoint;
mod plan;
mod runs;
mod settings;

pub use around_the_model::{AroundTheModel, unless_interrupted};
pub use baseline::can_compute_in;
pub use checkpoint::weights_path;
pub use plan::{CANDIDATE, Plan, Purpose};
pub use runs::Runs;
pub use settings::Settings;
