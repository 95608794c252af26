//! Says whether a converted or quantised checkpoint is a faithful copy of the original, without running a model.
//!
//! Quantisation moves logits so far that one wrong tensor hides in the noise. In the weights it does not: each tensor's
//! error can be held against the rounding that its format should give. [`check_weights`] does that, and returns a
//! [`WeightsReport`].
//!
//! # The flow
//!
//! `flow` shows these steps on one screen. Each uses only those before it.
//!
//! | module | does |
//! | --- | --- |
//! | `architectures` | says what llama.cpp's converter does to each architecture |
//! | `settings` | reads config.json and GGUF's metadata, with their defaults, and compares them |
//! | `checkpoint` | opens each side's files, and decodes quantised values when they are asked for |
//! | `pairing` | says where each of the reference's tensors must lie in the candidate, by its name or, in a port, by its siblings' values |
//! | `measure` | streams each pair of tensors, and keeps a few sums of it |
//! | `assess` | judges each pair by those sums, and then the whole checkpoint |
//! | `report` | puts the result into words, JSON and the other forms |
//!
//! `limits` holds the numbers that decide the verdict.
//!
//! Sound weights do not show that an engine computes the right function of them. For that, [`Decoded`] gives the
//! candidate's decoded values under the reference's names, so that the reference's code can run the very same
//! weights.
//!
//! This crate serves the `logitdiff` command and its Python package. Its API may change in any release.

mod architectures;
mod assess;
mod checkpoint;
mod decoded;
mod flow;
mod limits;
mod measure;
mod pairing;
mod report;
mod settings;

pub use checkpoint::files_of;
pub use decoded::Decoded;
pub use flow::{Checked, check_weights};
pub use report::WeightsReport;
