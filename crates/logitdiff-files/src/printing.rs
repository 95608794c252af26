//! Users' text, made safe to show.

use std::fmt::Write;

/// `text` with control characters and direction overrides spelled out, so that it cannot act on what shows it.
pub fn printable(text: &str) -> String {
    let mut out = String::with_capacity(text.len());
    for character in text.chars() {
        let acts = character.is_control()
            || matches!(character, '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
            || matches!(character, '\u{fffe}' | '\u{ffff}');
        if acts {
            out.extend(character.escape_default());
        } else {
            out.push(character);
        }
    }
    out
}

/// A token's bytes as text. A fragment of a character is shown as its bytes.
pub fn token_text(bytes: &[u8]) -> String {
    let mut out = String::new();
    for chunk in bytes.utf8_chunks() {
        out.push_str(&printable(chunk.valid()));
        for byte in chunk.invalid() {
            let _ = write!(out, "\\x{byte:02x}");
        }
    }
    out
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn tokens_cannot_act_on_a_terminal() {
        assert_eq!(token_text(b"\x1b[2J\n\xe2\x80\xae \xe2"), r"\u{1b}[2J\n\u{202e} \xe2");
    }
}
