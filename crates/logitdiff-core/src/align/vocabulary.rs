//! The token ids that dense runs have in common. Engines pad a vocabulary to a round size.

use std::borrow::Cow;

use crate::limits::{LARGEST_PADDING_SHARE, SMALLEST_PADDING, UNTRAINED_GAP};
use crate::options::Options;
use crate::run::{Run, Scores, is_masked};
use crate::stats;
use logitdiff_files::{Error, Result};

/// How many ids are compared, counting from 0. None where no run has whole rows. `runs` are the reference, the
/// candidate and the baselines.
pub fn shared_width(runs: &[Cow<Run>], options: &Options, notes: &mut Vec<String>) -> Result<Option<usize>> {
    let mut widths = Vec::new();
    for run in runs {
        for sequence in &run.sequences {
            widths.extend(sequence.scores.width());
        }
    }
    let (Some(&stored), Some(&widest)) = (widths.iter().min(), widths.iter().max()) else {
        return Ok(None);
    };
    if stored < widest
        && let Some(run) = runs.iter().find(|run| run.holds_vectors())
    {
        let cause = format!("it holds embeddings, but the runs' rows are {stored} and {widest} wide");
        let next_step = "Give the same tensor on each side: FILE#NAME chooses one.";
        return Err(Error::mismatch(cause, next_step).in_file(&run.name));
    }
    let width = stored - padding(&end_rows(&runs[0], stored)?, &end_rows(&runs[1], stored)?, options);
    if width < widest {
        notes.push(format!(
            "Token ids {width} to {} are not scored by every run, and were left out as padding.",
            widest - 1
        ));
    }
    Ok(Some(width))
}

/// How many last ids the candidate masks as padding. Where the reference has numbers for them, they must be many, and
/// as unlikely as tokens that were never trained; anything else is for the judge.
fn padding(reference: &[Vec<f32>], candidate: &[Vec<f32>], options: &Options) -> usize {
    let Some((count, width)) = candidate.iter().map(|row| (masked_at_end(row), row.len())).min() else {
        return 0;
    };
    let both_mask = !reference.is_empty() && reference.iter().all(|row| masked_at_end(row) >= count);
    let are_unused = count >= SMALLEST_PADDING
        && !options.has_rules()
        && reference.iter().all(|row| are_untrained(&row[width - count..], row));
    let are_few = count as f32 <= width as f32 * LARGEST_PADDING_SHARE;
    if are_few && (both_mask || are_unused) { count } else { 0 }
}

fn masked_at_end(row: &[f32]) -> usize {
    row.iter().rev().take_while(|&&value| is_masked(value)).count()
}

/// Whether all of `logits` lie far under the best of their row.
fn are_untrained(logits: &[f32], row: &[f32]) -> bool {
    let highest = stats::max(logits.iter().copied()).unwrap_or(0.0);
    let best = stats::max(row.iter().copied()).unwrap_or(0.0);
    highest - best < -UNTRAINED_GAP
}

/// The first and the last row of a run with whole rows, cut to `width`.
fn end_rows(run: &Run, width: usize) -> Result<Vec<Vec<f32>>> {
    let mut dense = Vec::new();
    for sequence in &run.sequences {
        if let Scores::Dense(rows) = &sequence.scores
            && rows.rows() > 0
        {
            dense.push(rows);
        }
    }
    let (Some(first), Some(last)) = (dense.first(), dense.last()) else {
        return Ok(Vec::new());
    };
    let first_row = first.read(0, &mut Vec::new())?[..width].to_vec();
    let last_row = last.read(last.rows() - 1, &mut Vec::new())?[..width].to_vec();
    Ok(vec![first_row, last_row])
}
