//! Turns what files hold into runs: which tensor is the logits, where the padding is, which token a logprob scores.
//!
//! `path` finds a run's files, `detect` gives each to its reader, and `assemble` makes named tensors a run.

mod assemble;
mod contents;
mod detect;
mod golden;
mod inspect;
mod joining;
mod lines;
mod llama;
mod llama_kl;
mod logprobs;
mod open;
mod options;
mod overwriting;
mod path;
mod records;
mod replies;
mod version;

pub use assemble::aliases::field_aliases;
pub use assemble::names::VECTORS;
pub use assemble::run_from_tensors;
pub use inspect::inspect;
pub use joining::append;
pub use logprobs::{json_line, spelled_token};
pub use open::{open_storage, parse_reply};
pub use options::ReadOptions;
pub use overwriting::refuse_overwriting;
pub use version::run_metadata;
