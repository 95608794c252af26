//! The bound on memory that a user may give. The worker keeps to it, since only models need much.

use logitdiff_core::{Error, Result};

/// A smaller number has surely lost its unit.
const LEAST_BYTES: u64 = 1_000_000;

/// Reads a size such as "8GB", "1.5 GiB" or a number of bytes.
pub fn parse_memory(text: &str) -> Result<u64> {
    let bytes = parse_size::parse_size(text.trim())
        .ok()
        .filter(|&bytes| bytes >= LEAST_BYTES);
    bytes.ok_or_else(|| {
        Error::usage(
            format!("{text:?} is no size of memory"),
            "Write a number with its unit, such as 8GB or 1500MiB.",
        )
    })
}
