//! The verdict on one batch, and what it rests on. Start with `verdict`, which runs the tests in order.
//!
//! `values`, `shift`, `penalty` and `best_token` look at the logprobs themselves. `errors` turns them into one error for
//! each token, and `screened` hands those to the core's judge. `place` and `groups` ask whether one part of the batch
//! has a larger error than the rest, `starts` whether the starts of responses or turns do, and `size` whether the whole
//! has a larger one than a baseline. `finding` lists what they can find.

mod best_token;
mod errors;
mod finding;
mod groups;
mod part;
mod penalty;
mod place;
mod screened;
mod shift;
mod size;
mod starts;
mod values;
mod verdict;

pub use errors::Noise;
pub use finding::{Doubt, Fault, Role, Spot};
pub use part::Axis;
pub use verdict::{Assessment, Floor, assess};
