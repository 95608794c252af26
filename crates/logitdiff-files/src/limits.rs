//! Every limit on input. Each is far above what real files need; past one, a file is refused before the work is done.

use crate::error::{Error, Result};

const MIB: u64 = 1 << 20;

/// The safetensors library's own limit.
pub const HEADER_BYTES: u64 = 100 * MIB;

/// The largest vocabularies have about 260,000 tokens.
pub const ROW_WIDTH: u64 = 1 << 24;

/// numpy's own limit.
pub const AXES: usize = 64;

pub const SEQUENCES: u64 = 1 << 20;

/// Token ids and masks are held in memory.
pub const POSITIONS: u64 = 1 << 28;

/// Tokens that a reply counts in its prompt without listing them.
pub const UNLISTED_TOKENS: u64 = 1 << 21;

/// Levels of lists and objects, in JSON and in pickles.
pub const NESTING: u64 = logitdiff_text::json::NESTING;

/// JSON that is parsed whole: a reply, a line of logprobs, or one row of logits. A line of logits has no limit.
pub const JSON_BYTES: u64 = 1024 * MIB;

/// Arrays take a few steps whatever their size, so this only bounds plain Python lists of numbers.
pub const PICKLE_STEPS: u64 = 1 << 28;

/// How many times its size a compressed file may unpack to, beyond [`UNPACKED_FREELY`]. Logits reach about 5.
pub const COMPRESSION_RATIO: u64 = 200;

/// Masks and padding compress without bound, and are small.
pub const UNPACKED_FREELY: u64 = 1024 * MIB;

/// Fails when there are more than `limit` of `what`.
pub fn check(what: &str, count: u64, limit: u64) -> Result<()> {
    if count <= limit {
        return Ok(());
    }
    Err(Error::new(
        format!("{count} {what} are more than the limit of {limit}"),
        "If the file is not damaged, split it into smaller ones.",
    ))
}

/// The most bytes that `packed` compressed ones may unpack to.
pub fn unpacked(packed: u64) -> u64 {
    packed.saturating_mul(COMPRESSION_RATIO).saturating_add(UNPACKED_FREELY)
}

/// The most values that a pickle of this many bytes may yield, counting each every time that it is referred to.
pub fn pickle_work(bytes: u64) -> u64 {
    bytes.saturating_mul(8).saturating_add(1 << 21)
}
