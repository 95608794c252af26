//! A token as a reply names it: by its id, its text, or both.

use logitdiff_text::reply::{PLACEHOLDER_ID, Score, ShortBytes};

use crate::run::{Run, SPELLED_TOKEN_BIT, UNKNOWN_TOKEN};

/// The id that stands for a token known only by its bytes. It is FNV-1a, and the same in every release.
pub fn spelled_token(bytes: &[u8]) -> u32 {
    let hash = bytes.iter().fold(0x811c_9dc5_u32, |hash, &byte| {
        (hash ^ u32::from(byte)).wrapping_mul(0x0100_0193)
    });
    (hash | SPELLED_TOKEN_BIT).min(UNKNOWN_TOKEN - 1)
}

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Token {
    pub id: Option<u32>,
    pub bytes: Option<ShortBytes>,
}

/// How all the tokens of one sequence are told apart.
#[derive(Clone, Copy, PartialEq)]
pub enum Naming {
    Ids,
    Spellings,
    /// By id where there is one. Our own lines keep whatever mixture was written.
    Either,
}

impl Token {
    pub fn with_id(id: u32) -> Self {
        Self {
            id: Some(id),
            bytes: None,
        }
    }

    pub fn of(score: &Score) -> Self {
        Self {
            id: score.id.map(|id| if id == PLACEHOLDER_ID { UNKNOWN_TOKEN } else { id }),
            bytes: score
                .bytes
                .clone()
                .or_else(|| score.token.as_deref().map(spelled))
                .filter(|_| !score.may_be_fragment),
        }
    }

    /// Many tokens share an empty spelling, and so do all that are shown with U+FFFD.
    pub fn is_ambiguous(&self, naming: Naming) -> bool {
        let shared =
            |bytes: &ShortBytes| bytes.is_empty() || memchr::memmem::find(bytes, "\u{fffd}".as_bytes()).is_some();
        match (naming, self.id) {
            (Naming::Ids | Naming::Either, Some(id)) => id == UNKNOWN_TOKEN,
            (Naming::Ids, None) => true,
            _ => self.bytes.as_ref().is_none_or(shared),
        }
    }

    /// The token's number in `run`, which learns its spelling if need be.
    pub fn number(&self, naming: Naming, run: &mut Run) -> u32 {
        match (naming, self.id, &self.bytes) {
            (Naming::Ids | Naming::Either, Some(id), _) => id,
            (Naming::Spellings | Naming::Either, _, Some(bytes)) => {
                let id = spelled_token(bytes);
                run.spellings.entry(id).or_insert_with(|| bytes.to_vec());
                id
            }
            _ => UNKNOWN_TOKEN,
        }
    }

    pub fn is_same(&self, other: &Self) -> bool {
        match self.id.zip(other.id) {
            Some((id, other)) => id == other,
            None => self.bytes.is_some() && self.bytes == other.bytes,
        }
    }
}

fn spelled(text: &str) -> ShortBytes {
    text.strip_prefix("bytes:")
        .and_then(unescape)
        .as_deref()
        .unwrap_or(text.as_bytes())
        .into()
}

/// The bytes of ` \xe2\x80`, as OpenAI spells a part of a character. `None` where nothing is escaped.
fn unescape(text: &str) -> Option<Vec<u8>> {
    let mut parts = text.split("\\x");
    let mut bytes = Vec::from(parts.next()?);
    for part in parts {
        let (digits, rest) = part.split_at_checked(2)?;
        bytes.push(u8::from_str_radix(digits, 16).ok()?);
        bytes.extend(rest.as_bytes());
    }
    (bytes.len() < text.len()).then_some(bytes)
}
