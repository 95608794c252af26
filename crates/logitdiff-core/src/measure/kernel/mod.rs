//! The loops that touch every logit. They work on blocks that fit the first-level cache, in f32 lanes that are added
//! up in f64 after each block. Values that are not ordinary numbers take the scalar path.

mod difference;
mod lanes;
mod sketch;
mod summary;
#[cfg(test)]
mod tests;
mod top;

pub use difference::{Difference, Mismatch, SMALLEST_DIVISOR, Wanted, difference};
pub use lanes::binade;
pub use sketch::Sketcher;
pub use summary::{Summary, summarise};
pub use top::{Entry, TOP, top_entries};
