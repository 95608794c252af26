//! Every limit on input. Each is far above what real files need; past one, a file is refused before the work is done.

use crate::{Error, Result};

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
