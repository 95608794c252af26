//! The verdict on one batch, and what it rests on. `verdict` runs the tests, and the other files hold them.

mod errors;
mod finding;
mod part;
mod place;
mod size;
mod values;
mod verdict;

pub use errors::Noise;
pub use finding::{Doubt, Fault, Role, Spot};
pub use part::Axis;
pub use verdict::{Assessment, Floor, assess};
