//! How much memory this process may count on, so that too large an input is refused before it ends the process.

use std::fs;

/// Where the system does not say.
const ASSUMED_BYTES: u64 = 16 << 30;

/// The least of the machine's memory, its container's limit and the process's own.
pub fn bytes() -> u64 {
    let limits = [
        number_after("/proc/meminfo", "MemTotal:").map(|kibibytes| kibibytes << 10),
        number_after("/sys/fs/cgroup/memory.max", ""),
        number_after("/sys/fs/cgroup/memory/memory.limit_in_bytes", ""),
        number_after("/proc/self/limits", "Max address space"),
    ];
    limits.into_iter().flatten().min().unwrap_or(ASSUMED_BYTES)
}

/// None also where a word stands there, such as `unlimited`.
fn number_after(path: &str, label: &str) -> Option<u64> {
    let text = fs::read_to_string(path).ok()?;
    text.lines()
        .find_map(|line| line.strip_prefix(label))?
        .split_whitespace()
        .next()?
        .parse()
        .ok()
}
