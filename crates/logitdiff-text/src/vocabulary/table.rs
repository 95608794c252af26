//! The bytes of every token id.

use std::fmt;

use super::decoder::Place;

/// The bytes of every token id, worked out once so that decoding is a lookup.
#[derive(Clone, Default)]
pub struct Vocabulary {
    // What decoding needs for every alternative is small and lies apart from the rest, to stay in the cache.
    inside: Vec<Option<Stored>>,
    /// The tokens at the start of a text, where SentencePiece and WordPiece have no leading space.
    opening: Vec<Option<Stored>>,
    special: Vec<bool>,
    /// The tokens that are whole characters, end to end.
    texts: String,
    fragments: Vec<u8>,
}

#[derive(Clone, Copy)]
struct Stored {
    start: u32,
    end: u32,
    is_text: bool,
}

/// What a token adds to a text.
#[derive(Clone, Copy)]
pub(crate) enum Content<'v> {
    Text(&'v str),
    Fragment(&'v [u8]),
}

impl<'v> Content<'v> {
    pub fn bytes(self) -> &'v [u8] {
        match self {
            Self::Text(text) => text.as_bytes(),
            Self::Fragment(bytes) => bytes,
        }
    }
}

impl Vocabulary {
    /// Takes the bytes of ids 0, 1, 2 and so on, as tiktoken holds them. None of them is special.
    pub fn from_token_bytes(tokens: impl IntoIterator<Item = impl AsRef<[u8]>>) -> Self {
        let mut vocabulary = Self::default();
        for (id, bytes) in tokens.into_iter().enumerate() {
            vocabulary.insert(id, bytes.as_ref(), bytes.as_ref(), false);
        }
        vocabulary
    }

    /// One more than the largest id.
    pub fn size(&self) -> usize {
        self.inside.len()
    }

    /// The bytes that a token adds in the middle of a text. They may be only part of a character.
    pub fn bytes(&self, id: u32) -> Option<&[u8]> {
        self.content(id, Place::Inside).map(Content::bytes)
    }

    /// Whether a token is a marker, such as the end of a turn, rather than text.
    pub fn is_special(&self, id: u32) -> bool {
        self.special.get(id as usize) == Some(&true)
    }

    pub(crate) fn content(&self, id: u32, place: Place) -> Option<Content<'_>> {
        let table = if place == Place::Opening {
            &self.opening
        } else {
            &self.inside
        };
        let stored = (*table.get(id as usize)?)?;
        let range = stored.start as usize..stored.end as usize;
        Some(if stored.is_text {
            Content::Text(&self.texts[range])
        } else {
            Content::Fragment(&self.fragments[range])
        })
    }

    pub(super) fn insert(&mut self, id: usize, inside: &[u8], opening: &[u8], special: bool) {
        let size = self.size().max(id + 1);
        self.inside.resize(size, None);
        self.opening.resize(size, None);
        self.special.resize(size, false);
        self.inside[id] = Some(self.store(inside));
        self.opening[id] = if opening == inside {
            self.inside[id]
        } else {
            Some(self.store(opening))
        };
        self.special[id] = special;
    }

    fn store(&mut self, bytes: &[u8]) -> Stored {
        let text = str::from_utf8(bytes);
        let end = if let Ok(text) = text {
            self.texts.push_str(text);
            self.texts.len()
        } else {
            self.fragments.extend_from_slice(bytes);
            self.fragments.len()
        };
        let end = u32::try_from(end).expect("a vocabulary holds less than 4 GiB");
        Stored {
            start: end - bytes.len() as u32,
            end,
            is_text: text.is_ok(),
        }
    }
}

impl fmt::Debug for Vocabulary {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Vocabulary")
            .field("size", &self.size())
            .finish_non_exhaustive()
    }
}
