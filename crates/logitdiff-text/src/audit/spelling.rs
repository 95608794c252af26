//! The ways in which servers spell tokens.

use std::borrow::Cow;
use std::fmt::Write;

use super::finding::{Finding, quoted};
use crate::vocabulary::{byte_of_letter, fallback_byte};

pub const REPLACEMENT: char = char::REPLACEMENT_CHARACTER;

/// The bytes that a string stands for, reading OpenAI's `bytes:\xe2` and `\xe2`.
pub fn bytes_of(token: &str) -> Cow<'_, [u8]> {
    let mut parts = token.strip_prefix("bytes:").unwrap_or(token).split("\\x");
    let mut bytes = parts.next().unwrap_or_default().as_bytes().to_vec();
    for part in parts {
        match part.get(..2).and_then(|digits| u8::from_str_radix(digits, 16).ok()) {
            Some(byte) => bytes.extend([byte].iter().chain(&part.as_bytes()[2..])),
            None => return token.as_bytes().into(),
        }
    }
    // Whole characters are never escaped, so that is text about escapes.
    if str::from_utf8(&bytes).is_ok() {
        token.as_bytes().into()
    } else {
        bytes.into()
    }
}

/// Whole characters as they are, and anything else as `\xe2` after `prefix`.
pub fn escaped(bytes: &[u8], prefix: &str) -> String {
    if let Ok(text) = str::from_utf8(bytes) {
        return text.into();
    }
    bytes.iter().fold(prefix.to_owned(), |mut text, &byte| {
        let _ = if byte.is_ascii() {
            write!(text, "{}", char::from(byte))
        } else {
            write!(text, "\\x{byte:02x}")
        };
        text
    })
}

/// Whether many different tokens are spelled so, as fragments of characters and hidden markers are.
pub fn is_ambiguous(token: &str) -> bool {
    token.is_empty() || token.contains(REPLACEMENT)
}

/// Whether it has the look of `<|im_end|>`, `</s>` or `[SEP]`, which servers leave out of the text.
pub fn looks_special(token: &str) -> bool {
    let token = token.trim_start();
    let inside = |open, close| token.strip_prefix(open).and_then(|rest: &str| rest.strip_suffix(close));
    let name = inside('<', '>').or_else(|| inside('[', ']'));
    name.is_some_and(|name| name.contains(char::is_alphabetic)) && fallback_byte(token).is_none()
}

/// The bytes that `token` would stand for as a vocabulary's own spelling: `Ġthe`, `▁the`, `<0x0A>` or `##ing`.
pub fn unraw(token: &str) -> Option<Vec<u8>> {
    if let Some(byte) = fallback_byte(token) {
        Some(vec![byte])
    } else if token.contains('▁') && !looks_special(token) {
        Some(token.replace('▁', " ").into())
    } else if let Some(rest) = token.strip_prefix("##") {
        Some(rest.into())
    } else {
        token
            .chars()
            .map(byte_of_letter)
            .collect::<Option<Vec<u8>>>()
            .filter(|bytes| bytes != token.as_bytes())
    }
}

/// The finding for a wrong string: one of the two well-known mistakes, or else `check` with `message`.
pub fn misspelled(check: &'static str, index: usize, message: &str, expected: &[u8], actual: &str) -> Finding {
    let unspaced = |bytes: &[u8]| {
        bytes
            .iter()
            .copied()
            .skip_while(|&byte| byte == b' ')
            .collect::<Vec<u8>>()
    };
    let finding = if expected.len() > actual.len() && unspaced(expected) == unspaced(actual.as_bytes()) {
        Finding::error("lost-space", index, "a token has lost its leading space")
    } else if unraw(actual).is_some_and(|bytes| unspaced(&bytes) == unspaced(expected)) {
        raw(index)
    } else {
        Finding::error(check, index, message)
    };
    finding.showing(quoted(&escaped(expected, "")), quoted(actual))
}

pub fn raw(index: usize) -> Finding {
    Finding::error(
        "raw-spelling",
        index,
        "a token is spelled as in the vocabulary file, not as text",
    )
}
