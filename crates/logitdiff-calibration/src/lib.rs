//! Guards the verdict. `data` holds what the judge reads of the zoos' runs, without their logits, so that a test can
//! replay every case in seconds. docs/reference/benchmarks.md says how it is made and used.

mod case;
mod cells;
mod make;
mod score;
mod store;

pub use make::measure_zoo;
pub use score::scores;
pub use store::{load, save};

pub type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;
