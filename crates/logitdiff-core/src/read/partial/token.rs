//! A token as a reply names it: by its id, its text, or both.

use crate::Result;
use crate::read::assemble::token_id;
use crate::read::json::Json;
use crate::run::{Run, SPELLED_TOKEN_BIT, UNKNOWN_TOKEN};

/// The id that stands for a token known only by its bytes. It is FNV-1a, and the same in every release.
pub fn spelled_token(bytes: &[u8]) -> u32 {
    let hash = bytes.iter().fold(0x811c_9dc5_u32, |hash, &byte| (hash ^ u32::from(byte)).wrapping_mul(0x0100_0193));
    (hash | SPELLED_TOKEN_BIT).min(UNKNOWN_TOKEN - 1)
}

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Token {
    pub id: Option<u32>,
    pub bytes: Option<Vec<u8>>,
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
        Self { id: Some(id), bytes: None }
    }

    /// An id, a spelling, or null for a token that is not known.
    pub fn from_json(value: &Json) -> Result<Self> {
        match value {
            Json::Null => Ok(Self::default()),
            Json::Number(id) => Ok(Self::with_id(token_id(*id)?)),
            Json::Text(text) => Ok(Self::from_text(text)),
            other => Err(other.unexpected("a token id or a token's text")),
        }
    }

    pub fn from_text(text: &str) -> Self {
        if let Some(id) = text.strip_prefix("token_id:").and_then(parse_id) {
            return Self::with_id(id);
        }
        let fragment = text.strip_prefix("bytes:").and_then(unescape);
        Self { id: None, bytes: Some(fragment.unwrap_or_else(|| text.into())) }
    }

    /// An object with `token` and perhaps `id` and `bytes`, as in chat replies.
    pub fn from_object(object: &Json) -> Result<Self> {
        let mut token = Self::from_json(&object["token"])?;
        // Beside a `token_id:` spelling, vLLM may give the bytes of that spelling.
        if token.id.is_none() && !object["bytes"].is_null() {
            let byte = |value: &Json| value.count().and_then(|byte| u8::try_from(byte).ok());
            token.bytes = Some(object.each("bytes", |value| byte(value).ok_or_else(|| value.unexpected("a byte")))?);
        }
        token.id = Self::from_json(object["id"].or(&object["token_id"]))?.id.or(token.id);
        Ok(token)
    }

    /// Many tokens share an empty spelling, and so do all that are shown with U+FFFD.
    pub fn is_ambiguous(&self, naming: Naming) -> bool {
        let shared = |bytes: &Vec<u8>| bytes.is_empty() || memchr::memmem::find(bytes, "\u{fffd}".as_bytes()).is_some();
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
                run.spellings.entry(id).or_insert_with(|| bytes.clone());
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

pub fn parse_id(text: &str) -> Option<u32> {
    text.parse().ok().filter(|&id| id < SPELLED_TOKEN_BIT)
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
