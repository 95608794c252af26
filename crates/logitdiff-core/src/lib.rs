//! Tells numeric noise from a bug in a language model's logits.

mod error;
mod read;
mod run;
mod write;

pub use error::{Error, Result};
pub use run::Run;

/// What the command line and the Python package need beyond the public API. It may change in any release.
#[doc(hidden)]
pub mod internal {
    pub use crate::read::*;
    pub use crate::run::*;
    pub use crate::write::*;
}
