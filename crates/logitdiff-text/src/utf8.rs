//! UTF-8 that arrives in pieces, with characters split between them.

use std::borrow::Cow;

/// The start of a character whose other bytes have not arrived.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Pending {
    bytes: [u8; 3],
    length: u8,
}

impl Pending {
    pub fn is_empty(self) -> bool {
        self.length == 0
    }

    /// The characters that `bytes` complete, and what is then left over. Over all pieces, this gives the text of
    /// [`String::from_utf8_lossy`], wherever they are cut.
    pub fn then(self, bytes: &[u8]) -> (Cow<'_, str>, Self) {
        if self.is_empty()
            && let Ok(text) = str::from_utf8(bytes)
        {
            return (Cow::Borrowed(text), self);
        }
        let joined = [&self.bytes[..usize::from(self.length)], bytes].concat();
        let (whole, rest) = joined.split_at(joined.len() - unfinished_length(&joined));
        let mut pending = Self {
            length: rest.len() as u8,
            ..Self::default()
        };
        pending.bytes[..rest.len()].copy_from_slice(rest);
        (Cow::Owned(String::from_utf8_lossy(whole).into_owned()), pending)
    }
}

/// How many of the last bytes are a valid start of a character, but not all of it.
fn unfinished_length(bytes: &[u8]) -> usize {
    let last = bytes.utf8_chunks().last().map_or(&[][..], |chunk| chunk.invalid());
    if str::from_utf8(last).is_err_and(|error| error.error_len().is_none()) {
        last.len()
    } else {
        0
    }
}
