//! What a model's files say of its tokenizer, templates, stops and sampling. It is read without Python.
//!
//! `contents` has the types, which `folder` and `gguf` fill. `tokenizer_json` reads that one file, and `splitters` knows
//! what llama.cpp's names for splitters stand for.

mod contents;
mod folder;
mod gguf;
mod splitters;
mod tokenizer_json;

pub use contents::{Algorithm, Ends, Kind, Sampling, Setting, Setup, Splitter, Stops, Templates, Token, TokenizerData};
pub use folder::FILES;
pub(crate) use gguf::ENDS_BY_NAME;
pub(crate) use splitters::{is_known, patterns_named};
