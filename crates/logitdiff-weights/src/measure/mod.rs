//! Streams linked sheets in tiles, on all cores, and keeps a few sums of each link.
//!
//! `stream` reads the tiles, and `sums` adds up one of them.

mod stream;
mod sums;

pub use stream::{measure, measure_starts, tiles_of};
pub use sums::{Sums, freedom_of};
