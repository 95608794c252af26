//! What a file holds and how it was understood, in words.

use std::path::Path;

use logitdiff_core::internal::{self, Logprob, PartialRow, Scores, Sequence, Start, UNKNOWN_TOKEN};
use logitdiff_core::{Error, Result, Run};
use logitdiff_files::tensor::Element;

/// How many tensors, sequences and tokens are listed.
const LISTED: usize = 12;

pub struct Description {
    pub text: String,
    /// Why the file is no run. The text still lists its tensors, which often show what to change.
    pub fault: Option<Error>,
}

/// Fails only where the file cannot be parsed at all.
pub fn describe(file: &Path) -> Result<Description> {
    let inspection = internal::inspect(file)?;
    let mut lines = vec![format!("{}: {}", file.display(), inspection.format)];
    let heading = if inspection.records > 1 {
        "Tensors of the first record"
    } else {
        "Tensors"
    };
    section(
        &mut lines,
        heading,
        inspection
            .tensors
            .iter()
            .map(|(name, view)| Ok(format!("{name}  {view}"))),
    )?;
    let fault = match inspection.run {
        Ok(run) => describe_run(&mut lines, &run).err(),
        Err(error) if inspection.needs_choice => {
            lines.extend(["", error.to_string().lines().last().unwrap_or_default()].map(str::to_owned));
            None
        }
        Err(error) => Some(error),
    };
    Ok(Description {
        text: lines
            .iter()
            .map(|line| logitdiff_files::printing::printable(line) + "\n")
            .collect(),
        fault,
    })
}

fn section(lines: &mut Vec<String>, heading: &str, items: impl ExactSizeIterator<Item = Result<String>>) -> Result<()> {
    let count = items.len();
    if count > 0 {
        lines.extend([String::new(), heading.to_owned()]);
    }
    for item in items.take(LISTED) {
        lines.push(format!("  {}", item?));
    }
    if count > LISTED {
        lines.push(format!("  and {} more", count - LISTED));
    }
    Ok(())
}

fn describe_run(lines: &mut Vec<String>, run: &Run) -> Result<()> {
    let positions: usize = run.sequences.iter().map(|sequence| sequence.scores.rows()).sum();
    let heading = format!("Sequences: {}, with {positions} scored positions", run.sequences.len());
    let sequences = run.sequences.iter().enumerate();
    section(
        lines,
        &heading,
        sequences.map(|(index, one)| Ok(format!("{index}: {}; {}", extent(one), tokens(run, one)))),
    )?;
    if let Some(first) = run.sequences.iter().find(|sequence| sequence.scores.rows() > 0) {
        section(lines, "Scores", [scores(&first.scores)].into_iter())?;
        section(
            lines,
            "States",
            first
                .states
                .iter()
                .map(|(name, rows)| Ok(format!("{name}  {} wide", rows.width()))),
        )?;
    }
    section(
        lines,
        "Provenance",
        run.provenance.iter().map(|(key, value)| Ok(format!("{key}: {value}"))),
    )?;
    section(lines, "Guessed", run.notes.iter().cloned().map(Ok))
}

fn extent(sequence: &Sequence) -> String {
    let rows = match (sequence.start, sequence.scores.rows()) {
        (_, 0) => "no positions".to_owned(),
        (Start::FromEnd, _) => "the last position".to_owned(),
        (Start::At(first), 1) => format!("position {first}"),
        (Start::At(first), rows) => format!("positions {first} to {}", first + rows - 1),
    };
    sequence
        .generated_from
        .map_or(rows.clone(), |first| format!("{rows}, generated from token {first}"))
}

fn tokens(run: &Run, sequence: &Sequence) -> String {
    let Some(tokens) = &sequence.tokens else {
        return "no token ids".to_owned();
    };
    let name = |id: &u32| match run.spellings.get(id) {
        Some(bytes) => format!("\"{}\"", logitdiff_files::printing::token_text(bytes)),
        None if *id == UNKNOWN_TOKEN => "?".to_owned(),
        None => id.to_string(),
    };
    let shown: Vec<String> = tokens.iter().take(LISTED / 2).map(name).collect();
    format!(
        "{} tokens: {}{}",
        tokens.len(),
        shown.join(" "),
        if tokens.len() > shown.len() { " ..." } else { "" }
    )
}

/// The kind of scores, with a look at the first row, which shows a wrong type or a wrong axis at once.
fn scores(scores: &Scores) -> Result<String> {
    Ok(match scores {
        Scores::Dense(rows) => {
            let row = rows.read_f64(0)?;
            let [low, high] = [f64::min, f64::max].map(|pick| row.iter().copied().fold(f64::NAN, pick));
            let nans = row.iter().filter(|value| value.is_nan()).count();
            let broken = if nans > 0 {
                format!(", with {nans} NaN")
            } else {
                String::new()
            };
            let element = Element::Float(rows.dtype());
            format!(
                "whole rows of {} in {element}; the first runs from {low:.4} to {high:.4}{broken}",
                rows.width()
            )
        }
        Scores::Partial(rows) => format!("logprobs; the first position has {}", partial_row(&*rows.read(0)?)),
        Scores::Sketched { vocabulary, .. } => format!("a golden's sketch of whole rows of {vocabulary}"),
    })
}

fn partial_row(row: &PartialRow) -> String {
    let actual = match row.actual {
        Some(Logprob::Exact(logprob)) => format!("the actual token at {logprob:.4}"),
        Some(Logprob::AtMost(bound)) => format!("the actual token at {bound:.4} or under"),
        None => "no actual token".to_owned(),
    };
    if row.top.is_empty() {
        format!("{actual}, and no others")
    } else {
        format!("{actual}, and the top {}", row.top.len())
    }
}
