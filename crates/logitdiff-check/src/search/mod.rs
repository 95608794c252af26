//! The search itself. `schedule` decides what to send next, and `examiner` follows up whatever each trial shows.

mod examiner;
mod schedule;

pub use examiner::{Doubt, Examiner, Fault, RowFault};
pub use schedule::{calibrate, explore};
