//! Containers: bytes, the named tensors and JSON in them, and files that are written whole. Nothing here knows what a
//! logit or a run is.
//!
//! [`open`] gives a file's bytes as a [`storage::Source`], unpacked if they were compressed. [`formats`] parses the
//! header of safetensors, npy, npz, torch, pickle and GGUF files into [`tensor::Tensor`]s, which are views: their values
//! are read only when they are asked for. [`json`] scans JSON that is too large to parse whole. [`atomic`] writes a file
//! so that it appears whole or not at all. [`limits`] lists the sizes past which an input is refused.
//!
//! [`Error`] lives here because every other crate of logitdiff reads files. So does [`Flag`], by which a message
//! names an option. Apart from `Error`, this crate serves those crates alone, and its API may change in any release.

pub mod atomic;
mod error;
pub mod fields;
mod flags;
pub mod formats;
pub mod json;
pub mod limits;
pub mod names;
mod open;
pub mod printing;
mod spool;
pub mod storage;
pub mod tensor;

pub use error::{Error, ErrorKind, Result};
pub use flags::{Flag, Message, Spelling};
pub use open::open;
