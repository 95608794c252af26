//! Bytes and text that need no allocation while they are short, as nearly every token is. A large reply has millions.

use std::fmt;
use std::ops::Deref;

/// With the length and the variant's tag, this makes 16 bytes.
const INLINE: usize = 14;

#[derive(Clone, PartialEq)]
pub struct ShortBytes(Storage);

#[derive(Clone, PartialEq)]
enum Storage {
    Inline {
        length: u8,
        bytes: [u8; INLINE],
    },
    /// Boxed twice, since a pointer with a length would make every token larger.
    Long(Box<Box<[u8]>>),
}

#[derive(Clone, PartialEq)]
pub struct ShortText(ShortBytes);

impl From<&[u8]> for ShortBytes {
    fn from(given: &[u8]) -> Self {
        if given.len() > INLINE {
            return Self(Storage::Long(Box::new(given.into())));
        }
        let mut bytes = [0; INLINE];
        bytes[..given.len()].copy_from_slice(given);
        Self(Storage::Inline {
            length: given.len() as u8,
            bytes,
        })
    }
}

impl From<&str> for ShortText {
    fn from(text: &str) -> Self {
        Self(text.as_bytes().into())
    }
}

impl Deref for ShortBytes {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        match &self.0 {
            Storage::Inline { length, bytes } => &bytes[..usize::from(*length)],
            Storage::Long(bytes) => bytes,
        }
    }
}

impl Deref for ShortText {
    type Target = str;

    fn deref(&self) -> &str {
        str::from_utf8(&self.0).expect("it was made from text")
    }
}

impl fmt::Debug for ShortBytes {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        (**self).fmt(f)
    }
}

impl fmt::Debug for ShortText {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        (**self).fmt(f)
    }
}

#[cfg(test)]
mod tests {
    use super::ShortText;

    #[test]
    fn text_of_any_length_comes_back() {
        for length in 0..20 {
            let text = "é".repeat(length / 2) + &"a".repeat(length % 2);
            assert_eq!(&*ShortText::from(&*text), text);
        }
        assert_eq!(size_of::<Option<ShortText>>(), 16);
    }
}
