//! Reads the containers that tensors are saved in, and writes files whole. Nothing here knows what a logit or a run is.
//!
//! # From a path to values
//!
//! 1. [`open`] gives a file's bytes as a [`storage::Source`], which can be read at any offset and from many threads.
//! 2. [`formats`] takes off gzip or UTF-16, and tells the format by the first bytes, whatever the file is called. It
//!    parses the header of a safetensors, npy, npz, torch, pickle or GGUF file into [`tensor::Tensors`].
//! 3. Each of those is a view: a type, a shape, strides and a place in the file. [`tensor`] reads the values only when
//!    they are asked for, so a file may be larger than memory.
//!
//! JSON has no header to parse. [`json`] finds its values through a small window, so it too may be of any size.
//!
//! # Files may be damaged, or hostile
//!
//! A pickle is read as data, and nothing in it is run. [`limits`] lists the sizes past which an input is refused. An
//! [`Error`] gives the cause and the next step to take. It lives here because logitdiff's other crates all read files.
//! So does [`Flag`], by which a message names an option.
//!
//! # Writing
//!
//! [`atomic`] writes a file so that it appears whole or not at all. [`temporary`] removes what is unfinished when
//! a signal ends the process. [`formats`] has the writer of safetensors.
//!
//! Apart from [`Error`], [`ErrorKind`] and [`Result`], which `logitdiff-core` offers as its own, this crate serves only
//! logitdiff's other crates. Its API may change in any release.

pub mod atomic;
mod error;
pub mod fields;
pub mod flags;
pub mod formats;
pub mod json;
pub mod limits;
pub mod model_files;
pub mod names;
mod open;
pub mod printing;
mod spool;
pub mod storage;
pub mod temporary;
pub mod tensor;

pub use error::{Error, ErrorKind, Result};
pub use flags::{Flag, Message, Spelling};
pub use open::open;
