//! Does each token's string agree with its `bytes`, and is it text rather than a vocabulary's spelling?

use super::subject::Subject;
use crate::audit::finding::{Finding, quoted};
use crate::audit::spelling::{self, REPLACEMENT, bytes_of, escaped, is_ambiguous, looks_special, misspelled, unraw};
use crate::reply::Score;
use crate::vocabulary::fallback_byte;

pub fn against_bytes(subject: &Subject, findings: &mut Vec<Finding>) {
    let text = subject.choice.text.as_deref();
    let text_is_whole = text.is_some_and(|text| !text.contains(REPLACEMENT) && !text.is_ascii());
    let text_has_markers = text.is_some_and(|text| text.contains(['Ġ', '▁']) || text.contains("<0x"));
    for (index, row) in subject.list.rows.iter().enumerate() {
        if text_is_whole && !subject.choice.diverted && row.own.bytes.as_deref().is_some_and(holds_replacement) {
            let last = index + 1 == subject.list.rows.len();
            findings.push(
                Finding::error(
                    "replaced-bytes",
                    index,
                    "the bytes of part of a character were replaced by those of U+FFFD",
                )
                // A character that the length limit cuts has no true text to be compared with.
                .excused_if(last && !subject.choice.stopped())
                .showing(
                    "the token's own bytes",
                    format!("{:?}", row.own.bytes.as_deref().unwrap_or_default()),
                ),
            );
        }
        let mut scores = [&row.own].into_iter().chain(&row.top);
        findings.extend(scores.find_map(|score| {
            // Those lists have no bytes of their own, only what was worked out from the strings.
            let disagreement = disagreement(index, score).filter(|_| !subject.list.may_be_latin1);
            disagreement.or_else(|| raw(index, score).filter(|_| !text_has_markers))
        }));
    }
}

fn holds_replacement(bytes: &[u8]) -> bool {
    bytes.utf8_chunks().any(|chunk| chunk.valid().contains(REPLACEMENT))
}

fn disagreement(index: usize, score: &Score) -> Option<Finding> {
    let (token, bytes) = (score.token.as_deref()?, score.bytes.as_deref()?);
    let agrees = *bytes_of(token) == *bytes
        || (bytes.is_empty() && (looks_special(token) || is_ambiguous(token)))
        || (str::from_utf8(bytes).is_err() && spells_fragment(token, bytes));
    (!agrees).then(|| misspelled("bytes", index, "a token's string and its bytes disagree", bytes, token))
}

/// Whether `token` is one of the usual spellings of bytes that start or end inside a character, which drop that
/// character, replace it with U+FFFD, or give all of it.
pub fn spells_fragment(token: &str, bytes: &[u8]) -> bool {
    let spelled = bytes_of(token);
    if *spelled != *token.as_bytes() {
        return *spelled == *bytes;
    }
    let whole_characters: String = bytes.utf8_chunks().map(|chunk| chunk.valid()).collect();
    let kept = token.replace(REPLACEMENT, "");
    let ending: Vec<u8> = bytes.iter().copied().take_while(|&byte| byte & 0xc0 == 0x80).collect();
    let completes = !ending.is_empty()
        && token
            .as_bytes()
            .windows(ending.len())
            .take(MAX_GROUP)
            .any(|window| window == ending);
    token.is_empty() || kept == whole_characters || completes
}

/// How far into a string the character that a token completes can end, after the text that was held back with it.
const MAX_GROUP: usize = 256;

/// Only spellings that no real token's text has: a space marker before a letter, or a named byte.
fn raw(index: usize, score: &Score) -> Option<Finding> {
    let token = score.token.as_deref()?;
    let marked = token
        .strip_prefix(['Ġ', '▁'])
        .is_some_and(|rest| rest.starts_with(|letter: char| letter.is_ascii_alphanumeric()));
    let bytes = unraw(token).filter(|_| marked || fallback_byte(token).is_some())?;
    Some(spelling::raw(index).showing(quoted(&escaped(&bytes, "")), quoted(token)))
}
