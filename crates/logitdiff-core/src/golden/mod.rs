//! Goldens: a reference and its noise floor in one small safetensors file. docs/goldens.md describes the format.

mod open;
mod pack;
mod record;

pub use open::{is_golden, open};
pub use pack::pack_with;
pub use record::{Record, fingerprint};

const FORMAT: &str = "golden";
const VERSION: u32 = 1;

/// Each row of the `sequences` tensor: the number of tokens, the first position, the number of rows and the first
/// generated token. -1 stands for what is not known.
const SEQUENCE_FIELDS: usize = 4;
