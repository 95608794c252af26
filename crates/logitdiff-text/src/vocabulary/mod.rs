//! The bytes of every token id.

mod decoder;
mod tokenizer_json;

use std::fmt;
use std::ops::Range;

use crate::Result;
pub(crate) use decoder::{byte_of_letter, fallback_byte};

/// The bytes of every token id, worked out once so that decoding is a lookup.
#[derive(Clone, Default)]
pub struct Vocabulary {
    /// Every token's bytes, end to end.
    pool: Vec<u8>,
    tokens: Vec<Option<Token>>,
}

#[derive(Clone)]
struct Token {
    inside: Range<usize>,
    /// The bytes at the start of a text, where SentencePiece and WordPiece have no leading space.
    opening: Range<usize>,
    special: bool,
}

impl Vocabulary {
    /// Reads the contents of a Hugging Face `tokenizer.json`.
    pub fn from_tokenizer_json(contents: &[u8]) -> Result<Self> {
        tokenizer_json::read(contents)
    }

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
        self.tokens.len()
    }

    /// The bytes that a token adds in the middle of a text. They may be only part of a character.
    pub fn bytes(&self, id: u32) -> Option<&[u8]> {
        self.token(id).map(|token| &self.pool[token.inside.clone()])
    }

    /// Whether a token is a marker, such as the end of a turn, rather than text.
    pub fn is_special(&self, id: u32) -> bool {
        self.token(id).is_some_and(|token| token.special)
    }

    pub(crate) fn opening_bytes(&self, id: u32) -> Option<&[u8]> {
        self.token(id).map(|token| &self.pool[token.opening.clone()])
    }

    fn token(&self, id: u32) -> Option<&Token> {
        self.tokens.get(id as usize)?.as_ref()
    }

    fn insert(&mut self, id: usize, inside: &[u8], opening: &[u8], special: bool) {
        let stored = self.store(inside);
        let opening =
            if inside.ends_with(opening) { stored.end - opening.len()..stored.end } else { self.store(opening) };
        if self.tokens.len() <= id {
            self.tokens.resize(id + 1, None);
        }
        self.tokens[id] = Some(Token { inside: stored, opening, special });
    }

    fn store(&mut self, bytes: &[u8]) -> Range<usize> {
        self.pool.extend_from_slice(bytes);
        self.pool.len() - bytes.len()..self.pool.len()
    }
}

impl fmt::Debug for Vocabulary {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Vocabulary").field("size", &self.size()).finish_non_exhaustive()
    }
}
