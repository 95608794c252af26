//! Puts two sequences on one scale of positions, and finds where their tokens part.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use crate::run::{Run, Scores, Sequence, Start, UNKNOWN_TOKEN};

/// A run's sequence on the shared scale.
#[derive(Debug, Clone, Copy)]
pub struct Placed {
    pub sequence: usize,
    /// The position of its first row.
    pub first_row: usize,
    /// How many tokens of its prompt come before the first one that it holds.
    hidden_tokens: usize,
    pub numbered: bool,
}

pub struct Overlap {
    pub positions: Range<usize>,
    pub parting: Option<Parting>,
}

impl Overlap {
    /// Ends it at `parting`, if that comes before any other.
    pub fn end_at(&mut self, parting: Option<Parting>) {
        if let Some(parting) = parting.filter(|parting| self.parting.is_none_or(|own| parting.index < own.index)) {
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

pub fn place(left: (&Run, usize), right: (&Run, usize)) -> [Placed; 2] {
    let [first, second] = [left, right].map(|(run, index)| &run.sequences[index]);
    let (first_floats, second_floats) = (floats(first, second), floats(second, first));
    let left_is_anchor = if first_floats == second_floats {
        length(first) >= length(second)
    } else {
        second_floats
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
    if !floats(sequence, fixed) {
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
fn floats(sequence: &Sequence, other: &Sequence) -> bool {
    match &sequence.tokens {
        Some(tokens) => tokens.first() == Some(&UNKNOWN_TOKEN) && sequence.generated_from == Some(1),
        None => {
            let lone_row = sequence.scores.rows() == 1 && !matches!(sequence.scores, Scores::Partial(_));
            sequence.start == Start::FromEnd || (lone_row && length(other) > 1)
        }
    }
}

fn length(sequence: &Sequence) -> usize {
    sequence
        .tokens
        .as_ref()
        .map_or_else(|| as_stored(sequence, 0).first_row + sequence.scores.rows(), Vec::len)
}

pub fn overlap(left: (&Run, Placed), right: (&Run, Placed)) -> Overlap {
    let end = |(run, placed): (&Run, Placed)| placed.first_row + run.sequences[placed.sequence].scores.rows();
    let end = end(left).min(end(right));
    let mut overlap = Overlap {
        positions: left.1.first_row.max(right.1.first_row).min(end)..end,
        parting: None,
    };
    overlap.end_at(parting_from(tokens(left).as_deref(), right));
    overlap
}

pub fn parting_from(known_tokens: Option<&[u32]>, other: (&Run, Placed)) -> Option<Parting> {
    parting(known_tokens?, &tokens(other)?)
}

/// The tokens as far as either side names them, and the first generated one.
pub fn shared_tokens(left: (&Run, Placed), right: (&Run, Placed)) -> (Option<Vec<u32>>, Option<usize>) {
    let generated_from = |(run, placed): (&Run, Placed)| {
        run.sequences[placed.sequence]
            .generated_from
            .map(|index| index + placed.hidden_tokens)
    };
    let merged = match (tokens(left), tokens(right)) {
        (Some(left), Some(right)) => {
            let known = |list: &[u32], index| list.get(index).copied().filter(|&token| token != UNKNOWN_TOKEN);
            let either = |index| known(&left, index).or(known(&right, index)).unwrap_or(UNKNOWN_TOKEN);
            Some((0..left.len().max(right.len())).map(either).collect())
        }
        (left, right) => left.or(right),
    };
    (merged, generated_from(right).or(generated_from(left)))
}

fn tokens((run, placed): (&Run, Placed)) -> Option<Vec<u32>> {
    let own = run.sequences[placed.sequence].tokens.as_ref()?;
    Some(
        std::iter::repeat_n(UNKNOWN_TOKEN, placed.hidden_tokens)
            .chain(own.iter().copied())
            .collect(),
    )
}

fn parting(left: &[u32], right: &[u32]) -> Option<Parting> {
    const CONFIRMING_TOKENS: usize = 8;
    let differ = |(&left, &right): (&u32, &u32)| left != right && left != UNKNOWN_TOKEN && right != UNKNOWN_TOKEN;
    let index = left.iter().zip(right).position(differ)?;
    let extra = |longer: &[u32], shorter: &[u32], in_reference| {
        let mut rest = longer[index + 1..]
            .iter()
            .zip(&shorter[index..])
            .take(CONFIRMING_TOKENS)
            .peekable();
        let repeats_previous = index > 0 && longer[index - 1] == longer[index];
        (rest.peek().is_some() && !rest.any(differ)).then_some(Cause::ExtraToken {
            in_reference,
            repeats_previous,
        })
    };
    let cause = extra(right, left, false)
        .or_else(|| extra(left, right, true))
        .unwrap_or(Cause::Unknown);
    Some(Parting {
        index,
        reference_token: left[index],
        other_token: right[index],
        cause,
    })
}
