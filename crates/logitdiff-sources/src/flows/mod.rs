//! What each command does, a file for each. They know which request goes to which scorer, and nothing of flags.

mod chat;
mod compare;
mod diagnose;
mod record;
mod twin;
mod weights;

pub use chat::check_chat;
pub use compare::{compare, get_runs};
pub use diagnose::diagnose;
pub use record::{Recording, recording_precision};
pub use twin::make_twin;
pub use weights::check_weights;
