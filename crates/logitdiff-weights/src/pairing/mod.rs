//! Finds where each of the reference's tensors lies in the candidate.
//!
//! `sheets` cuts both into matrices. `matrices` and `vectors` find each by its content. `expect` then says where each
//! should be, by its siblings and its name, and `conventions` in what form. A `Link` is one such place.

mod conventions;
mod expect;
mod link;
mod matrices;
mod names;
mod sheets;
mod vectors;

pub use expect::{Pairing, pair};
pub use link::{Link, Order};
pub use sheets::{Sheet, Sides};
