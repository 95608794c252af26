//! The order of names with numbers in them.

/// Orders `2.npy` before `10.npy`, by padding every number to one width.
pub fn natural_key(name: &str) -> Vec<u8> {
    let pad = |part: &[u8]| {
        let zeros = if part[0].is_ascii_digit() {
            20_usize.saturating_sub(part.len())
        } else {
            0
        };
        [&b"0".repeat(zeros), part].concat()
    };
    name.as_bytes()
        .chunk_by(|a, b| a.is_ascii_digit() == b.is_ascii_digit())
        .flat_map(pad)
        .collect()
}
