//! Holds drawn tokens against the rows that they were drawn from. No noise enters, since both are the server's own.
//!
//! `observations` says what each draw should have been, `tally` adds them up, and `follow_up` confirms and shrinks a
//! suspicion.

mod follow_up;
mod observations;
mod tally;

pub use follow_up::{DrawFault, Followed, follow_up};
pub use observations::{Setting, Symptom, observe};
pub use tally::Tallies;
