//! What may stand before and between JSON values.

const BYTE_ORDER_MARK: &[u8] = b"\xef\xbb\xbf";

/// Whether text starts like JSON.
pub fn matches(head: &[u8]) -> bool {
    matches!(significant(head).first(), Some(b'{' | b'['))
}

/// `text` without a byte-order mark or white space around it.
pub fn significant(text: &[u8]) -> &[u8] {
    text.strip_prefix(BYTE_ORDER_MARK).unwrap_or(text).trim_ascii()
}

/// Marks turn up between records too, where files were joined with `cat`.
pub fn is_between_records(byte: u8) -> bool {
    byte.is_ascii_whitespace() || b",\x1a\x1e".contains(&byte) || BYTE_ORDER_MARK.contains(&byte)
}
