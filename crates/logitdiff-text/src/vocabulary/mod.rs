//! The bytes of every token id, and the tokenizer files that they come from.

mod decoder;
mod table;
mod tokenizer_json;

pub(crate) use decoder::{Place, byte_of_letter, fallback_byte};
pub(crate) use table::Content;
pub use table::Vocabulary;
