//! What a check is given to look at.

use std::borrow::Cow;

use crate::audit::request::Request;
use crate::audit::spelling::bytes_of;
use crate::reply::{Answer, Choice, List, Part, Prompt, Score, ShortText};
use crate::utf8::Pending;
use crate::vocabulary::Vocabulary;

/// One list of entries, with all that is known around it.
pub struct Subject<'a> {
    pub answer: &'a Answer,
    pub choice: &'a Choice,
    pub part: Part,
    pub list: &'a List,
    pub request: Option<&'a Request>,
    pub vocabulary: Option<&'a Vocabulary>,
    /// The characters that each entry completes, unless some entry has only an id and there is no vocabulary.
    pub texts: Option<Vec<ShortText>>,
}

impl Subject<'_> {
    pub fn starts_at_prompt(&self) -> bool {
        self.part == Part::Prompt || self.choice.echoed
    }

    pub fn has_stop_strings(&self) -> bool {
        self.choice.finish_reason.as_deref() == Some("word")
            || self.request.is_some_and(|request| request.has_stop_strings)
    }

    pub fn sent_prompt(&self) -> Option<&Prompt> {
        self.request?.prompt_of(self.choice)
    }
}

pub fn texts(list: &List, vocabulary: Option<&Vocabulary>) -> Option<Vec<ShortText>> {
    let mut pending = Pending::default();
    let texts = list.rows.iter().map(|row| {
        let bytes = claimed_bytes(&row.own).or_else(|| Some(vocabulary?.bytes(row.own.id?)?.into()))?;
        let (text, rest) = pending.then(&bytes);
        pending = rest;
        Some(ShortText::from(&*text))
    });
    texts.collect()
}

/// The bytes that the reply itself gives a token.
pub fn claimed_bytes(score: &Score) -> Option<Cow<'_, [u8]>> {
    match (&score.bytes, &score.token) {
        (Some(bytes), token) if !bytes.is_empty() || token.is_none() => Some(Cow::Borrowed(bytes)),
        (_, token) => token.as_deref().map(bytes_of),
    }
}
