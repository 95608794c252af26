//! Does the same text give the same ids?
//!
//! `data` compares what two files hold. `behaviour` gives both sides the `texts`, and shrinks any that they read
//! differently. `way_back` does the same from ids to text. `part` chooses among these by what the candidate offers.

mod behaviour;
mod data;
mod part;
mod texts;
mod way_back;

pub use data::{SplitterMatch, compare_data, splitter_match};
pub use part::{check_tokens, glance_at_tokens};
