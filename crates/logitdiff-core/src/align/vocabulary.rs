//! The token ids that dense runs have in common. Engines pad a vocabulary to a round size.

use std::borrow::Cow;

use crate::Result;
use crate::limits::LARGEST_PADDING_SHARE;
use crate::measure::kernel::is_masked;
use crate::run::{DenseRows, Run, Scores};

pub fn shared_width(runs: &[Cow<Run>], notes: &mut Vec<String>) -> Result<Option<usize>> {
    let mut widths = Vec::new();
    for run in runs {
        for sequence in &run.sequences {
            widths.extend(sequence.scores.width());
        }
        widths.extend(unpadded_width(run)?);
    }
    let (narrowest, widest) = (widths.iter().min().copied(), widths.iter().max().copied());
    if let Some((narrowest, widest)) = narrowest.zip(widest).filter(|(narrowest, widest)| narrowest != widest) {
        notes.push(format!("Token ids {narrowest} to {} are not scored by every run, and were left out.", widest - 1));
    }
    Ok(narrowest)
}

/// The run's width without the few last ids that it masks in its first and last rows alike.
fn unpadded_width(run: &Run) -> Result<Option<usize>> {
    let mut dense = run.sequences.iter().filter_map(|sequence| match &sequence.scores {
        Scores::Dense(rows) if rows.rows() > 0 => Some(rows.as_ref()),
        _ => None,
    });
    let Some(first) = dense.next() else {
        return Ok(run.sequences.first().and_then(|sequence| sequence.scores.width()));
    };
    let last = dense.next_back().unwrap_or(first);
    let padding = masked_tail(first, 0)?.min(masked_tail(last, last.rows() - 1)?);
    let plausible = padding as f32 <= first.width() as f32 * LARGEST_PADDING_SHARE;
    Ok(Some(first.width() - if plausible { padding } else { 0 }))
}

fn masked_tail(rows: &dyn DenseRows, row: usize) -> Result<usize> {
    Ok(rows.read(row, &mut Vec::new())?.iter().rev().take_while(|&&value| is_masked(value)).count())
}
