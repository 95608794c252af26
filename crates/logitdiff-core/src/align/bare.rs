//! A bare array beside a run that says what its rows are.

use std::borrow::Cow;
use std::sync::Arc;

use crate::run::{Run, Scores, Sequence, Start};
use logitdiff_files::Result;
use logitdiff_files::tensor::{DenseRows, Dtype};

pub fn fit(runs: &mut [Cow<Run>], notes: &mut Vec<String>) {
    for index in 0..runs.len() {
        let (bare, mut others) = (&runs[index], runs.iter());
        let fitted = others.find_map(|other| {
            let unpadded = without_padding(bare, other).map(|sequences| (sequences, "has no mask, so took that of"));
            let (sequences, what) = unpadded.or_else(|| {
                Some((
                    as_last_tokens(bare, other)?,
                    "has a row for each sequence, so took them as the last tokens of",
                ))
            })?;
            Some((
                sequences,
                format!(
                    "{} {what} {}. Save `input_ids` and `attention_mask` with it to be sure.",
                    bare.name, other.name
                ),
            ))
        });
        if let Some((sequences, note)) = fitted {
            runs[index].to_mut().sequences = sequences;
            notes.push(note);
        }
    }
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
    let pairs = || bare.sequences.iter().zip(&masked.sequences);
    let is_longer = |(own, theirs): (&Sequence, &Sequence)| own.scores.rows() > theirs.scores.rows();
    (bare.sequences.len() == masked.sequences.len() && pairs().any(is_longer)).then_some(())?;
    let unpadded = |(own, theirs): (&Sequence, &Sequence)| {
        let (stored, kept) = dense(theirs)?.kept_rows()?;
        (dense(own)?.rows() == stored && own.start == Start::At(0) && theirs.start == own.start).then_some(())?;
        let tokens = match &own.tokens {
            Some(tokens) => Some(
                kept.iter()
                    .map(|&row| tokens.get(row).copied())
                    .collect::<Option<_>>()?,
            ),
            None => None,
        };
        Some(Sequence {
            tokens,
            ..picked(own, &kept)?
        })
    };
    pairs().map(unpadded).collect()
}

/// [batch, vocabulary] cannot be told from [position, vocabulary], except by the other run's batch.
fn as_last_tokens(bare: &Run, batch: &Run) -> Option<Vec<Sequence>> {
    let [only] = &bare.sequences[..] else { return None };
    let count = batch.sequences.len();
    (count > 1 && only.tokens.is_none() && only.scores.rows() == count).then_some(())?;
    (0..count)
        .map(|row| {
            Some(Sequence {
                start: Start::FromEnd,
                ..picked(only, &[row])?
            })
        })
        .collect()
}

fn picked(sequence: &Sequence, kept: &[usize]) -> Option<Sequence> {
    let pick = |rows: &Arc<dyn DenseRows>| {
        Arc::new(Picked {
            rows: rows.clone(),
            kept: kept.to_vec(),
        }) as Arc<dyn DenseRows>
    };
    let states = sequence
        .states
        .iter()
        .filter(|(_, rows)| rows.rows() == sequence.scores.rows());
    Some(Sequence {
        scores: Scores::Dense(pick(dense(sequence)?)),
        states: states.map(|(name, rows)| (name.clone(), pick(rows))).collect(),
        ..sequence.clone()
    })
}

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
