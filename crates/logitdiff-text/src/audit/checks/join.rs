//! Do the entries join to the text?

use std::borrow::Cow;
use std::ops::Range;

use super::counts;
use super::subject::Subject;
use crate::audit::finding::{Finding, quoted};
use crate::audit::spelling::{REPLACEMENT, looks_special, misspelled, unraw};
use crate::reply::{Part, Prompt, Shape, ShortText};

/// How far to look for the place where the entries and the text agree again.
const LOOKAHEAD: usize = 512;
const MISMATCH: &str = "an entry does not match the text at its place";

pub fn against_text(subject: &Subject, findings: &mut Vec<Finding>) {
    let (Part::Output, Some(text), Some(pieces)) = (subject.part, &subject.choice.text, &subject.texts) else {
        return;
    };
    if subject.choice.diverted || pieces.is_empty() || (counts::ignores_echo(subject) && echoes_in_text(subject, text))
    {
        return;
    }
    let (text, first) = with_dropped_echo(subject, text, pieces);
    let mut cursor = Cursor {
        rest: without_prefill(subject, &text, pieces),
        loose: false,
    };
    let mut opening = true;
    for (index, piece) in pieces.iter().enumerate().skip(first) {
        let special = is_special(subject, index, piece);
        // Servers drop special tokens and leading space from the text, and SentencePiece has no space after <s>.
        let matched = cursor.take(piece)
            || special
            || (opening && cursor.take(piece.trim_start()))
            || (opening && index > 0 && cursor.take(&format!(" {}", &**piece)));
        opening &= special || piece.trim().is_empty();
        if matched {
            continue;
        }
        if piece.starts_with(cursor.rest) {
            return findings.extend(past_the_end(subject, pieces, index, cursor.rest));
        }
        let next = pieces[index + 1..]
            .iter()
            .take(LOOKAHEAD)
            .map(|next| &**next)
            .find(|next| !next.is_empty());
        let Some(length) = length_in_text(cursor.rest, piece, next) else {
            return findings.push(misspelled(
                "text",
                index,
                MISMATCH,
                start_of(cursor.rest, 40).as_bytes(),
                piece,
            ));
        };
        findings.push(misspelled(
            "text",
            index,
            MISMATCH,
            &cursor.rest.as_bytes()[..length],
            piece,
        ));
        cursor.rest = &cursor.rest[length..];
    }
    findings.extend(uncovered(subject, &cursor));
}

/// The text that the entries stand for, and the first entry that is part of it. Asked for `return_token_ids`, vLLM's
/// Python front end leaves the echoed prompt out of the text, though not out of the entries. Its Rust one keeps it.
fn with_dropped_echo<'a>(subject: &Subject, text: &'a str, pieces: &[ShortText]) -> (Cow<'a, str>, usize) {
    let prompt_length = match &subject.choice.prompt_ids {
        Some(ids) if subject.choice.echoed && subject.list.starts_unscored() => ids.len().min(pieces.len()),
        _ => return (text.into(), 0),
    };
    let size_in_text = |range: Range<usize>| -> usize {
        range
            .filter(|&index| !is_special(subject, index, &pieces[index]))
            .map(|index| pieces[index].len())
            .sum()
    };
    let (prompt, generated) = (
        size_in_text(0..prompt_length),
        size_in_text(prompt_length..pieces.len()),
    );
    // Sizes decide, since a wrong entry must not make one reading look like the other. A stop string shortens the text.
    let opening = start_of(text, prompt);
    let is_dropped = text.len().abs_diff(generated) < text.len().abs_diff(prompt + generated)
        && (opening.is_empty() || opening != joined(&pieces[..prompt_length]));
    match subject.sent_prompt() {
        _ if !is_dropped => (text.into(), 0),
        Some(Prompt::Text(prompt)) => (format!("{prompt}{text}").into(), 0),
        _ => (text.into(), prompt_length),
    }
}

fn without_prefill<'a>(subject: &Subject, text: &'a str, pieces: &[ShortText]) -> &'a str {
    let prefill = subject.request.map_or("", |request| &request.prefill);
    // The model may also have said the same words again.
    text.strip_prefix(prefill)
        .filter(|_| !joined(pieces).starts_with(text))
        .unwrap_or(text)
}

fn joined(pieces: &[ShortText]) -> String {
    pieces.iter().map(|piece| &**piece).collect()
}

fn echoes_in_text(subject: &Subject, text: &str) -> bool {
    !matches!(subject.sent_prompt(), Some(Prompt::Text(prompt)) if !text.starts_with(prompt))
}

fn is_special(subject: &Subject, index: usize, piece: &str) -> bool {
    let id = subject.list.rows[index].own.id;
    looks_special(piece)
        || subject
            .vocabulary
            .zip(id)
            .is_some_and(|(vocabulary, id)| vocabulary.is_special(id))
}

struct Cursor<'a> {
    rest: &'a str,
    /// A U+FFFD has come since the last ASCII character, and may stand for any characters beyond ASCII.
    loose: bool,
}

impl Cursor<'_> {
    /// Moves past `piece` if the text goes on with it.
    fn take(&mut self, piece: &str) -> bool {
        let (mut rest, mut loose) = (self.rest, self.loose);
        for letter in piece.chars() {
            if letter == REPLACEMENT {
                loose = true;
                continue;
            }
            let skipped = rest
                .chars()
                .take(LOOKAHEAD)
                .take_while(|&other| loose && other != letter && !other.is_ascii());
            let Some(after) = rest[skipped.map(char::len_utf8).sum()..].strip_prefix(letter) else {
                return false;
            };
            (rest, loose) = (after, loose && !letter.is_ascii());
        }
        (self.rest, self.loose) = (rest, loose);
        true
    }
}

fn start_of(text: &str, bytes: usize) -> &str {
    let end = (0..=bytes.min(text.len()))
        .rev()
        .find(|&end| text.is_char_boundary(end));
    &text[..end.unwrap_or(0)]
}

/// How much of the text a wrong entry stands for, if that can be told.
fn length_in_text(rest: &str, piece: &str, next: Option<&str>) -> Option<usize> {
    let ahead = start_of(rest, LOOKAHEAD);
    let as_text = unraw(piece).and_then(|bytes| String::from_utf8(bytes).ok());
    let mut meant = as_text.iter().flat_map(|text| [text, text.trim_start()]);
    if let Some(text) = meant.find(|text| !text.is_empty() && ahead.starts_with(text)) {
        return Some(text.len());
    }
    let followed = |length: &usize| next.is_none_or(|next| ahead[*length..].starts_with(next));
    let endings = || {
        piece
            .char_indices()
            .rev()
            .take(LOOKAHEAD)
            .map(|(start, _)| &piece[start..])
    };
    let with_extra = endings()
        .filter(|ending| ahead.starts_with(ending))
        .last()
        .map(str::len);
    let after_gap = ahead.find(piece).map(|start| start + piece.len());
    let replaced = next.and_then(|next| ahead.find(next));
    let spaced = ahead
        .strip_prefix(' ')
        .filter(|text| text.starts_with(piece))
        .map(|_| piece.len() + 1);
    spaced
        .or(with_extra.filter(followed))
        .or(after_gap.filter(followed))
        .or(with_extra)
        .or(replaced)
        .or(after_gap)
}

fn past_the_end(subject: &Subject, pieces: &[ShortText], index: usize, covered: &str) -> Option<Finding> {
    let extra = (index..pieces.len()).filter(|&later| !is_special(subject, later, &pieces[later]));
    let extra: String = extra.map(|later| &*pieces[later]).collect();
    let extra = extra.strip_prefix(covered).unwrap_or(&extra);
    let only_end_token = index + 1 == pieces.len() && covered.is_empty();
    let cut_at_stop =
        subject.choice.stopped() && (only_end_token || subject.request.is_none_or(|request| request.has_stop_strings));
    let blank = extra
        .chars()
        .all(|letter| letter.is_whitespace() || letter == REPLACEMENT);
    (!cut_at_stop && !blank).then(|| {
        Finding::error("text", index, "the entries go on after the text has ended").showing("the end", quoted(extra))
    })
}

fn uncovered(subject: &Subject, cursor: &Cursor) -> Option<Finding> {
    let rest = cursor
        .rest
        .trim_start_matches(|letter: char| letter == REPLACEMENT || (cursor.loose && !letter.is_ascii()));
    // llama.cpp drops the whole token in which a stop string starts, or in which the length limit cuts a character.
    let cut_character = subject.list.shape == Shape::Records && rest.trim_end_matches(REPLACEMENT).trim().is_empty();
    (!rest.is_empty()).then(|| {
        Finding::error("text", subject.list.rows.len(), "the text goes on after the last entry")
            .excused_if(cut_character || (subject.choice.stopped() && subject.has_stop_strings()))
            .showing(format!("entries for {}", quoted(rest)), "none")
    })
}
