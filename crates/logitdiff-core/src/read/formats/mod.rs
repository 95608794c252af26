//! One file for each binary format. Each parses a header and yields views.

pub(crate) mod safetensors;
pub(super) mod wrappers;
