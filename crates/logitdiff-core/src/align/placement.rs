//! Numbers the positions of two sequences alike, and finds the first token at which they differ.
//!
//! Most sequences say at which position their rows start. Some leave it open: a server's reply may lack its prompt's
//! tokens, and a file may hold only the last rows. Such a sequence is placed by the other, its anchor. For example, 3
//! last rows beside a sequence of 10 tokens are those of positions 7 to 9.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use crate::run::{Run, Scores, Sequence, Start, UNKNOWN_TOKEN};

/// One of a run's sequences, with its positions numbered as its counterpart's are.
#[derive(Debug, Clone, Copy)]
pub struct Placed {
    /// Its index in its run.
    pub sequence: usize,
    /// The position of its first row.
    pub first_row: usize,
    /// How many tokens of its prompt come before the first one that it holds.
    hidden_tokens: usize,
    /// Whether the run itself says at which position it starts.
    pub numbered: bool,
}

/// The positions that two sequences both score from the same tokens, and where their tokens part.
pub struct Overlap {
    pub positions: Range<usize>,
    pub parting: Option<Parting>,
}

impl Overlap {
    /// Ends it at `parting`, if that comes before any other.
    pub fn end_at(&mut self, parting: Option<Parting>) {
        if let Some(parting) = parting
            && self.parting.is_none_or(|own| parting.index < own.index)
        {
            self.positions = self.positions.start.min(parting.index)..self.positions.end.min(parting.index);
            self.parting = Some(parting);
        }
    }
}

/// The first token that differs. Rows from this position on have different contexts.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Parting {
    pub index: usize,
    pub reference_token: u32,
    pub other_token: u32,
    pub cause: Cause,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum Cause {
    /// One side has a token more here, and goes on as the other does.
    ExtraToken {
        in_reference: bool,
        repeats_previous: bool,
    },
    Unknown,
}

impl Parting {
    /// A clause, for an error or a report.
    pub fn describe(&self) -> String {
        let Self {
            index,
            reference_token: left,
            other_token: right,
            cause,
        } = *self;
        let Cause::ExtraToken {
            in_reference,
            repeats_previous,
        } = cause
        else {
            return format!(
                "the tokens part at position {index}, where the reference has id {left} and the other side {right} \
                 (another tokenizer, chat template or prompt?)"
            );
        };
        let (side, token) = if in_reference {
            ("the reference", left)
        } else {
            ("the other side", right)
        };
        let what = match (index, repeats_previous) {
            (1, true) => format!("has its first token, id {token}, twice (a doubled BOS)"),
            (0, _) => format!("starts with an extra token, id {token} (a BOS on one side only?)"),
            _ => format!("has an extra token, id {token}"),
        };
        format!("the tokens part at position {index}, where {side} {what}")
    }
}

/// Places two sequences, each given as its run and its index there. The anchor is the one that knows its start, or else
/// the longer one.
pub fn place(left: (&Run, usize), right: (&Run, usize)) -> [Placed; 2] {
    let (first, second) = (&left.0.sequences[left.1], &right.0.sequences[right.1]);
    let (first_is_open, second_is_open) = (start_is_open(first, second), start_is_open(second, first));
    let left_is_anchor = if first_is_open == second_is_open {
        length(first) >= length(second)
    } else {
        second_is_open
    };
    if left_is_anchor {
        let anchor = as_stored(first, left.1);
        [anchor, place_beside((left.0, anchor), right)]
    } else {
        let anchor = as_stored(second, right.1);
        [place_beside((right.0, anchor), left), anchor]
    }
}

/// Places a sequence whose start is not known by the end, or the first generated token, of one already placed.
pub fn place_beside((anchor_run, anchor): (&Run, Placed), (run, index): (&Run, usize)) -> Placed {
    let (fixed, sequence) = (&anchor_run.sequences[anchor.sequence], &run.sequences[index]);
    let stored = as_stored(sequence, index);
    if !start_is_open(sequence, fixed) {
        return stored;
    }
    let fixed_length = length(fixed) + anchor.first_row - as_stored(fixed, 0).first_row;
    let shift = match (fixed.generated_from, sequence.generated_from) {
        (Some(theirs), Some(own)) => (theirs + anchor.hidden_tokens).saturating_sub(own),
        _ => fixed_length.saturating_sub(length(sequence)),
    };
    Placed {
        first_row: stored.first_row + shift,
        hidden_tokens: shift,
        numbered: false,
        ..stored
    }
}

fn as_stored(sequence: &Sequence, index: usize) -> Placed {
    let (first_row, numbered) = match (sequence.start, &sequence.tokens) {
        (Start::At(position), _) => (position, true),
        (Start::FromEnd, Some(tokens)) => (tokens.len().saturating_sub(sequence.scores.rows()), true),
        (Start::FromEnd, None) => (0, false),
    };
    Placed {
        sequence: index,
        first_row,
        hidden_tokens: 0,
        numbered,
    }
}

/// Whether `sequence` leaves its own start open. A lone dense row beside a longer run is the last token's.
fn start_is_open(sequence: &Sequence, other: &Sequence) -> bool {
    match &sequence.tokens {
        Some(tokens) => tokens.first() == Some(&UNKNOWN_TOKEN) && sequence.generated_from == Some(1),
        None => {
            let lone_row = sequence.scores.rows() == 1 && !matches!(sequence.scores, Scores::Partial(_));
            sequence.start == Start::FromEnd || (lone_row && length(other) > 1)
        }
    }
}

/// How many tokens it has, or without tokens the position after its last row.
fn length(sequence: &Sequence) -> usize {
    match &sequence.tokens {
        Some(tokens) => tokens.len(),
        None => as_stored(sequence, 0).first_row + sequence.scores.rows(),
    }
}

pub fn overlap(left: (&Run, Placed), right: (&Run, Placed)) -> Overlap {
    let end = end_of_rows(left).min(end_of_rows(right));
    let start = left.1.first_row.max(right.1.first_row).min(end);
    let mut overlap = Overlap {
        positions: start..end,
        parting: None,
    };
    overlap.end_at(parting_from(tokens(left).as_deref(), right));
    overlap
}

/// Where the tokens of `other` first differ from `known_tokens`, if both are known.
pub fn parting_from(known_tokens: Option<&[u32]>, other: (&Run, Placed)) -> Option<Parting> {
    parting(known_tokens?, &tokens(other)?)
}

/// The tokens as far as either side names them, and the position of the first generated one.
pub fn shared_tokens(left: (&Run, Placed), right: (&Run, Placed)) -> (Option<Vec<u32>>, Option<usize>) {
    let merged = match (tokens(left), tokens(right)) {
        (Some(left), Some(right)) => Some(fill_unknown(left, &right)),
        (left, right) => left.or(right),
    };
    (merged, generated_from(right).or(generated_from(left)))
}

/// `tokens`, with those of `other` where it has an unknown one or none.
fn fill_unknown(mut tokens: Vec<u32>, other: &[u32]) -> Vec<u32> {
    tokens.resize(tokens.len().max(other.len()), UNKNOWN_TOKEN);
    for (token, &other) in tokens.iter_mut().zip(other) {
        if *token == UNKNOWN_TOKEN {
            *token = other;
        }
    }
    tokens
}

fn end_of_rows((run, placed): (&Run, Placed)) -> usize {
    placed.first_row + run.sequences[placed.sequence].scores.rows()
}

fn generated_from((run, placed): (&Run, Placed)) -> Option<usize> {
    Some(run.sequences[placed.sequence].generated_from? + placed.hidden_tokens)
}

/// A sequence's tokens from position 0, with unknown ones for those that it does not hold.
fn tokens((run, placed): (&Run, Placed)) -> Option<Vec<u32>> {
    let own = run.sequences[placed.sequence].tokens.as_ref()?;
    let mut tokens = vec![UNKNOWN_TOKEN; placed.hidden_tokens];
    tokens.extend(own);
    Some(tokens)
}

fn parting(reference: &[u32], other: &[u32]) -> Option<Parting> {
    let index = first_difference(reference, other)?;
    let cause = if has_extra_token(other, reference, index) {
        extra_token(other, index, false)
    } else if has_extra_token(reference, other, index) {
        extra_token(reference, index, true)
    } else {
        Cause::Unknown
    };
    Some(Parting {
        index,
        reference_token: reference[index],
        other_token: other[index],
        cause,
    })
}

/// An unknown token differs from none.
fn first_difference(left: &[u32], right: &[u32]) -> Option<usize> {
    let mut pairs = left.iter().zip(right);
    pairs.position(|(&left, &right)| left != right && left != UNKNOWN_TOKEN && right != UNKNOWN_TOKEN)
}

/// Whether `longer`, without its token at `index`, goes on as `shorter` does.
fn has_extra_token(longer: &[u32], shorter: &[u32], index: usize) -> bool {
    const CONFIRMING_TOKENS: usize = 8;
    let after = &longer[index + 1..];
    let after = &after[..after.len().min(CONFIRMING_TOKENS)];
    !after.is_empty() && first_difference(after, &shorter[index..]).is_none()
}

fn extra_token(tokens: &[u32], index: usize, in_reference: bool) -> Cause {
    Cause::ExtraToken {
        in_reference,
        repeats_previous: index > 0 && tokens[index - 1] == tokens[index],
    }
}
