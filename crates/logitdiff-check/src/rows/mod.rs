//! Tells a fault in the rows from the server's noise.
//!
//! `controls` keeps the rows that had no trigger, and `noise` takes its limits from them. `evidence` weighs the repeats of
//! a suspicious trial, `inquiry` sends them until it is sure, and `shrink` then looks for the least scenario that shows
//! the fault.

mod controls;
mod evidence;
mod inquiry;
mod noise;
mod shrink;

pub use evidence::{is_suspicious, trials_not_to_miss};
pub use inquiry::{Inquiry, Outcome};
pub use noise::Noise;
pub use shrink::{Edge, shrink};
