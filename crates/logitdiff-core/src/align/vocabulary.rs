//! The token ids that dense runs have in common. Engines pad a vocabulary to a round size.

use std::borrow::Cow;

use crate::limits::{LARGEST_PADDING_SHARE, SMALLEST_PADDING, UNTRAINED_GAP};
use crate::options::Options;
use crate::run::{Run, Scores, is_masked};
use crate::stats;
use logitdiff_files::{Error, Result};

/// `runs` are the reference, the candidate and the baselines.
pub fn shared_width(runs: &[Cow<Run>], options: &Options, notes: &mut Vec<String>) -> Result<Option<usize>> {
    let widths = || {
        runs.iter()
            .flat_map(|run| &run.sequences)
            .filter_map(|sequence| sequence.scores.width())
    };
    let Some((stored, widest)) = widths().min().zip(widths().max()) else {
        return Ok(None);
    };
    if let Some(run) = runs.iter().find(|run| run.holds_vectors()).filter(|_| stored < widest) {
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
    let masked_tail = |row: &Vec<f32>| row.iter().rev().take_while(|&&value| is_masked(value)).count();
    let Some((count, width)) = candidate.iter().map(|row| (masked_tail(row), row.len())).min() else {
        return 0;
    };
    let both_mask = !reference.is_empty() && reference.iter().all(|row| masked_tail(row) >= count);
    let is_untrained = |row: &Vec<f32>| {
        let [tail, best] = [&row[width - count..], row].map(|values| stats::max(values.iter().copied()).unwrap_or(0.0));
        tail - best < -UNTRAINED_GAP
    };
    let unused = count >= SMALLEST_PADDING && !options.has_rules() && reference.iter().all(is_untrained);
    if count as f32 <= width as f32 * LARGEST_PADDING_SHARE && (both_mask || unused) {
        count
    } else {
        0
    }
}

/// The first and the last row of a dense run.
fn end_rows(run: &Run, width: usize) -> Result<Vec<Vec<f32>>> {
    let dense = || {
        run.sequences.iter().filter_map(|sequence| match &sequence.scores {
            Scores::Dense(rows) if rows.rows() > 0 => Some(rows),
            _ => None,
        })
    };
    let ends = [
        dense().next().map(|rows| (rows, 0)),
        dense().next_back().map(|rows| (rows, rows.rows() - 1)),
    ];
    ends.into_iter()
        .flatten()
        .map(|(rows, row)| Ok(rows.read(row, &mut Vec::new())?[..width].to_vec()))
        .collect()
}
