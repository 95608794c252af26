//! One file for each binary format. Each parses a header and yields views.

pub(super) mod archive;
pub(super) mod gguf;
pub(super) mod llama_debug;
pub(super) mod llama_kl;
pub(super) mod npy;
pub(super) mod pickle;
pub(crate) mod safetensors;
pub(super) mod torch;
pub(super) mod wrappers;

use crate::Error;

fn damaged(part: &str, cause: impl std::fmt::Display) -> Error {
    Error::new(format!("the {part} is damaged: {cause}"), "Write or download the file again.")
}
