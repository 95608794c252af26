//! Runs of logprobs, which file each score under the token that it scored.

mod entry;
mod sequence;
mod token;
mod top;
mod writing;

pub use entry::{Entry, Top};
pub use sequence::push_sequence;
pub use token::{Naming, Token, spelled_token};
pub use writing::json_line;
