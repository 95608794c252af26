//! Runs that know their tokens only by text, beside runs that know them by id.

use std::borrow::Cow;
use std::collections::HashMap;
use std::sync::Arc;

use crate::run::{PartialRow, Run, SPELLED_TOKEN_BIT, Scores, UNKNOWN_TOKEN};
use logitdiff_files::Result;

pub fn reconcile(runs: &mut [Cow<Run>], vocabulary: Option<&[Vec<u8>]>, notes: &mut Vec<String>) -> Result<()> {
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
                 themselves were not checked. Give --tokenizer to use all of it.",
                run.name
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
        sequence
            .tokens
            .iter_mut()
            .flatten()
            .for_each(|token| *token = id_of(*token));
        if let Scores::Partial(rows) = &sequence.scores {
            let with_ids = |row| -> Result<PartialRow> {
                let row = rows.read(row)?;
                // The list ends at the first token without an id, so that it still holds the likeliest ones.
                let top = row.top.iter().map(|&(token, value)| (id_of(token), value));
                Ok(PartialRow {
                    top: top.take_while(|&(id, _)| id != UNKNOWN_TOKEN).collect(),
                    ..*row
                })
            };
            sequence.scores = Scores::Partial(Arc::new((0..rows.rows()).map(with_ids).collect::<Result<Vec<_>>>()?));
        }
    }
    Ok(())
}
