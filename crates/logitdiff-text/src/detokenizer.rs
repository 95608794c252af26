//! Gives tokens and their alternatives the text that they have in context.

use std::borrow::Cow;

use crate::error::{Error, Result};
use crate::utf8::Pending;
use crate::vocabulary::Vocabulary;
use crate::vocabulary::{Content, Place};

/// The state of one sequence: a few bytes that an engine keeps with the request, from chunk to chunk.
///
/// It cannot be made without the first token, which has no score. After that, each call takes one actual token
/// together with its own alternatives, and only the actual token moves the state. So entries cannot slip against
/// positions, and neither the chunking nor the alternatives can change any other text.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Detokenizer {
    special_tokens: SpecialTokens,
    /// No token has been shown yet, so the next one has no leading space.
    opening: bool,
    pending: Pending,
    characters: usize,
    bytes: usize,
}

/// What becomes of markers such as `<s>`.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum SpecialTokens {
    /// They are text like any other.
    Show,
    /// They have no text and no bytes, as with `skip_special_tokens`.
    Skip,
}

/// One position of a sequence.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Entry<'v> {
    /// The token that stands here.
    pub token: Piece<'v>,
    /// Each alternative as it would read in the token's place, in the order given.
    pub alternatives: Vec<Piece<'v>>,
    /// The number of characters (code points) in the text of all earlier tokens.
    pub offset: usize,
    /// The number of bytes of all earlier tokens.
    pub byte_offset: usize,
}

/// A token in its context.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Piece<'v> {
    /// The token's id.
    pub id: u32,
    /// The characters that it completes. A split character goes to its last token, so the texts join to the whole.
    pub text: Cow<'v, str>,
    /// Its own bytes, which join to the whole as well.
    pub bytes: &'v [u8],
}

impl Detokenizer {
    /// Reads the tokens that have no score, and returns their entries too. For prompt logprobs, `context` is the
    /// first token. For a generation, it is the whole prompt.
    pub fn start<'v>(
        vocabulary: &'v Vocabulary,
        context: &[u32],
        special_tokens: SpecialTokens,
    ) -> Result<(Self, Vec<Entry<'v>>)> {
        if context.is_empty() {
            return Err(Error::EmptyContext);
        }
        let mut detokenizer = Self::new(special_tokens, true);
        let entries = context
            .iter()
            .map(|&id| detokenizer.push(vocabulary, id, &[]))
            .collect::<Result<_>>()?;
        Ok((detokenizer, entries))
    }

    /// `opening` is false to go on from a prompt that is not known.
    pub(crate) fn new(special_tokens: SpecialTokens, opening: bool) -> Self {
        Self {
            special_tokens,
            opening,
            pending: Pending::default(),
            characters: 0,
            bytes: 0,
        }
    }

    /// Reads the next token, with the tokens that could have stood in its place.
    ///
    /// An alternative beyond the vocabulary is empty, since models pad theirs. An actual token beyond it is an error,
    /// which leaves the state as it was.
    pub fn push<'v>(&mut self, vocabulary: &'v Vocabulary, token: u32, alternatives: &[u32]) -> Result<Entry<'v>> {
        vocabulary.bytes(token).ok_or(Error::UnknownToken(token))?;
        let (piece, pending) = self.read(vocabulary, token);
        let entry = Entry {
            token: piece,
            alternatives: alternatives.iter().map(|&id| self.peek(vocabulary, id)).collect(),
            offset: self.characters,
            byte_offset: self.bytes,
        };
        self.opening &= self.skips(vocabulary, token);
        self.pending = pending;
        self.characters += entry.token.text.chars().count();
        self.bytes += entry.token.bytes.len();
        Ok(entry)
    }

    /// The text that is still owed if the sequence ends here: U+FFFD in the middle of a character, or else nothing.
    pub fn remainder(&self) -> &'static str {
        if self.pending.is_empty() { "" } else { "\u{fffd}" }
    }

    /// How a token would read if it came next.
    pub(crate) fn peek<'v>(&self, vocabulary: &'v Vocabulary, id: u32) -> Piece<'v> {
        self.read(vocabulary, id).0
    }

    fn read<'v>(&self, vocabulary: &'v Vocabulary, id: u32) -> (Piece<'v>, Pending) {
        let place = if self.opening { Place::Opening } else { Place::Inside };
        let content = vocabulary
            .content(id, place)
            .filter(|_| !self.skips(vocabulary, id))
            .unwrap_or(Content::Text(""));
        let (text, pending) = match content {
            Content::Text(text) if self.pending.is_empty() => (Cow::Borrowed(text), self.pending),
            _ => self.pending.then(content.bytes()),
        };
        (
            Piece {
                id,
                text,
                bytes: content.bytes(),
            },
            pending,
        )
    }

    fn skips(&self, vocabulary: &Vocabulary, id: u32) -> bool {
        self.special_tokens == SpecialTokens::Skip && vocabulary.is_special(id)
    }
}
