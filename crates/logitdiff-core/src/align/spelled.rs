//! Gives ids to the tokens of a run that knows them only by their text, its spellings, so that it can be compared with
//! a run that knows them by id.

use std::borrow::Cow;
use std::collections::HashMap;
use std::sync::Arc;

use crate::run::{PartialRow, Run, SPELLED_TOKEN_BIT, Scores, UNKNOWN_TOKEN};
use logitdiff_files::{Flag, Result, Spelling};

/// `vocabulary` is each id's text, from a tokenizer. Without it, spelled tokens become unknown ones.
pub fn reconcile(
    runs: &mut [Cow<Run>],
    vocabulary: Option<&[Vec<u8>]>,
    spelling: Spelling,
    notes: &mut Vec<String>,
) -> Result<()> {
    if runs.iter().all(|run| run.spellings.is_empty()) || !runs.iter().any(|run| uses_ids(run)) {
        return Ok(());
    }
    let mut ids: HashMap<&[u8], u32> = HashMap::new();
    for (id, bytes) in vocabulary.unwrap_or_default().iter().enumerate() {
        // Text that several tokens share does not say which one it was.
        ids.entry(bytes)
            .and_modify(|id| *id = UNKNOWN_TOKEN)
            .or_insert(id as u32);
    }
    for run in runs.iter_mut().filter(|run| !run.spellings.is_empty()) {
        if vocabulary.is_none() {
            notes.push(format!(
                "{} gives tokens as text, so only the actual tokens' logprobs were compared, and the tokens \
                 themselves were not checked. Give {} to use all of it.",
                run.name,
                Flag::named("tokenizer").spelled(spelling)
            ));
        }
        replace_spellings(run.to_mut(), &ids)?;
    }
    Ok(())
}

fn uses_ids(run: &Run) -> bool {
    run.spellings.is_empty()
        && run
            .sequences
            .iter()
            .any(|sequence| sequence.tokens.is_some() || sequence.scores.width().is_some())
}

fn replace_spellings(run: &mut Run, ids: &HashMap<&[u8], u32>) -> Result<()> {
    let spellings = std::mem::take(&mut run.spellings);
    let id_of = |token: u32| match spellings.get(&token) {
        Some(bytes) => ids.get(bytes.as_slice()).copied().unwrap_or(UNKNOWN_TOKEN),
        None if token & SPELLED_TOKEN_BIT != 0 => UNKNOWN_TOKEN,
        None => token,
    };
    for sequence in &mut run.sequences {
        for token in sequence.tokens.iter_mut().flatten() {
            *token = id_of(*token);
        }
        let Scores::Partial(rows) = &sequence.scores else {
            continue;
        };
        let mut rows_with_ids = Vec::with_capacity(rows.rows());
        for index in 0..rows.rows() {
            let row = rows.read(index)?;
            let mut top = Vec::new();
            for &(token, value) in row.top.iter() {
                // The list ends at the first token without an id, so that it still holds the likeliest ones.
                match id_of(token) {
                    UNKNOWN_TOKEN => break,
                    id => top.push((id, value)),
                }
            }
            rows_with_ids.push(PartialRow { top, ..*row });
        }
        sequence.scores = Scores::Partial(Arc::new(rows_with_ids));
    }
    Ok(())
}
