//! Sends scenarios to the server, and measures how the two ways to the same rows differ.
//!
//! `guest` sends requests within the budget, `words` makes up prompts, and `survey` gathers the `facts` that scenarios
//! are planned by. The `bench` runs one scenario, asks again in the `plain` way, and gives a `trial`.

mod bench;
mod facts;
mod guest;
mod plain;
mod survey;
mod trial;
mod words;

pub use bench::Bench;
pub use facts::Facts;
pub use guest::{Guest, Stop};
pub use survey::{Unusable, survey};
pub use trial::{Exchange, RowError, Sent, Trial};
