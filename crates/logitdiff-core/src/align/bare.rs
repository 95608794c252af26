//! Fits a bare array, which has no token ids or attention mask, to another run that says what its rows are.
//!
//! It may be a padded batch whose mask only the other run has, or hold one last row for each of the other's sequences.

use std::borrow::Cow;
use std::sync::Arc;

use crate::run::{Run, Scores, Sequence, Start};
use logitdiff_files::Result;
use logitdiff_files::tensor::{DenseRows, Dtype};

pub fn fit(runs: &mut [Cow<Run>], notes: &mut Vec<String>) {
    for index in 0..runs.len() {
        if let Some((sequences, note)) = fit_to_any(&runs[index], runs) {
            runs[index].to_mut().sequences = sequences;
            notes.push(note);
        }
    }
}

/// The sequences of `bare` as the first run that fits explains them, and a note on that guess.
fn fit_to_any(bare: &Run, runs: &[Cow<Run>]) -> Option<(Vec<Sequence>, String)> {
    for other in runs {
        let (sequences, guess) = if let Some(sequences) = without_padding(bare, other) {
            (sequences, "has no mask, so took that of")
        } else if let Some(sequences) = as_last_tokens(bare, other) {
            (
                sequences,
                "has a row for each sequence, so took them as the last tokens of",
            )
        } else {
            continue;
        };
        let note = format!(
            "{} {guess} {}. Save `input_ids` and `attention_mask` with it to be sure.",
            bare.name, other.name
        );
        return Some((sequences, note));
    }
    None
}

fn dense(sequence: &Sequence) -> Option<&Arc<dyn DenseRows>> {
    if let Scores::Dense(rows) = &sequence.scores {
        Some(rows)
    } else {
        None
    }
}

/// `bare` without the rows that `masked`, a batch of the same shape, has dropped as padding.
fn without_padding(bare: &Run, masked: &Run) -> Option<Vec<Sequence>> {
    if bare.sequences.len() != masked.sequences.len() {
        return None;
    }
    let pairs = bare.sequences.iter().zip(&masked.sequences);
    let has_more_rows = pairs
        .clone()
        .any(|(own, theirs)| own.scores.rows() > theirs.scores.rows());
    if !has_more_rows {
        return None;
    }
    let mut sequences = Vec::new();
    for (own, theirs) in pairs {
        sequences.push(with_mask_of(own, theirs)?);
    }
    Some(sequences)
}

/// `own` with only the rows that `masked` has kept, if both were stored with the same number of rows.
fn with_mask_of(own: &Sequence, masked: &Sequence) -> Option<Sequence> {
    let (stored_rows, kept) = dense(masked)?.kept_rows()?;
    if dense(own)?.rows() != stored_rows || own.start != Start::At(0) || masked.start != own.start {
        return None;
    }
    let mut sequence = with_rows(own, &kept)?;
    if let Some(tokens) = &own.tokens {
        let mut kept_tokens = Vec::new();
        for &row in kept.iter() {
            kept_tokens.push(*tokens.get(row)?);
        }
        sequence.tokens = Some(kept_tokens);
    }
    Some(sequence)
}

/// One sequence for each row of `bare`, if it has as many rows as `batch` has sequences. Nothing else tells an array of
/// shape (batch, vocabulary) from one of shape (position, vocabulary).
fn as_last_tokens(bare: &Run, batch: &Run) -> Option<Vec<Sequence>> {
    let [only] = &bare.sequences[..] else { return None };
    let count = batch.sequences.len();
    if count <= 1 || only.tokens.is_some() || only.scores.rows() != count {
        return None;
    }
    let mut sequences = Vec::new();
    for row in 0..count {
        sequences.push(Sequence {
            start: Start::FromEnd,
            ..with_rows(only, &[row])?
        });
    }
    Some(sequences)
}

/// The sequence with only these rows of its scores and its states. States with another number of rows are dropped.
fn with_rows(sequence: &Sequence, kept: &[usize]) -> Option<Sequence> {
    let mut narrowed = sequence.clone();
    narrowed.scores = Scores::Dense(pick(dense(sequence)?, kept));
    narrowed.states.retain(|_, rows| rows.rows() == sequence.scores.rows());
    for rows in narrowed.states.values_mut() {
        *rows = pick(rows, kept);
    }
    Some(narrowed)
}

fn pick(rows: &Arc<dyn DenseRows>, kept: &[usize]) -> Arc<dyn DenseRows> {
    Arc::new(Picked {
        rows: rows.clone(),
        kept: kept.to_vec(),
    })
}

/// A view of some rows of an array.
struct Picked {
    rows: Arc<dyn DenseRows>,
    kept: Vec<usize>,
}

impl DenseRows for Picked {
    fn rows(&self) -> usize {
        self.kept.len()
    }

    fn width(&self) -> usize {
        self.rows.width()
    }

    fn dtype(&self) -> Dtype {
        self.rows.dtype()
    }

    fn read<'a>(&'a self, row: usize, buffer: &'a mut Vec<f32>) -> Result<&'a [f32]> {
        self.rows.read(self.kept[row], buffer)
    }

    fn read_f64(&self, row: usize) -> Result<Vec<f64>> {
        self.rows.read_f64(self.kept[row])
    }
}
