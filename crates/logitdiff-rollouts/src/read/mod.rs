//! Reads trainers' dumps. `job` sorts a folder's files into steps, `dump` opens one, `layouts` knows the trainers'
//! names, and `record` makes responses of named tensors.

mod dump;
mod file_names;
mod job;
mod json;
mod layouts;
mod record;

pub use job::{Job, Leftovers};
pub use layouts::Keys;
pub use record::batch_of;
