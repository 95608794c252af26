//! Requests, described by their lengths and not by their words, so that they can be sent again with fresh ones.

mod kind;
mod requests;
mod simpler;

pub use kind::Kind;
pub use requests::{Call, Edit, Plain, Prompt, Scenario, Start};
pub use simpler::PAGE;
