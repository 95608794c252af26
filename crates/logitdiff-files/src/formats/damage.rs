//! The error for a file that breaks its format's rules.

use crate::error::Error;

pub fn damaged(part: &str, cause: impl std::fmt::Display) -> Error {
    Error::new(
        format!("the {part} is damaged: {cause}"),
        "Write or download the file again.",
    )
}
