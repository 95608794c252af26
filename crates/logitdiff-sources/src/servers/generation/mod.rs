//! Servers that cannot score given tokens. They generate, and the other side of a comparison scores what they wrote.
//!
//! `way` makes the requests, `prompts` works out which tokens the server reads for each, `names` finds the ids of those
//! that it writes, `reading` checks a reply, and `generator` finds the way that works. `bare` is about runs without
//! ids.

mod bare;
mod generator;
mod names;
mod prompts;
mod reading;
mod way;

pub use bare::{is_bare, refuse_bare_beside_scored};
pub use generator::Generator;
pub use names::is_unclear;
pub use way::ollama_request;
