//! A reply's list of tokens as entries, if its values can be believed.

use logitdiff_text::reply::{List, Listing, Row, Shape};

use crate::read::logprobs::{Entry, Token, Top};
use crate::run::FLOOR;
use logitdiff_files::{Error, Result};

/// Each row is freed as its entry is made.
pub fn entries(list: Option<List>) -> Result<Vec<Entry>> {
    let Some(list) = list else { return Ok(Vec::new()) };
    if list.rows.iter().any(|row| row.own.after_sampling) {
        return Err(Error::new(
            "the reply holds probabilities after sampling, not the model's logprobs",
            "Ask again without `post_sampling_probs`, from a recent llama.cpp.",
        ));
    }
    if let Some(uneven) = list.uneven.as_ref().filter(|uneven| uneven.column != "text_offset") {
        return Err(Error::new(
            format!(
                "there are {} tokens, but `{}` has {} entries",
                uneven.tokens, uneven.column, uneven.length
            ),
            "Run `logitdiff audit` on the reply to see what the server got wrong.",
        ));
    }
    Ok(list.rows.into_iter().map(|row| entry(&row, list.shape)).collect())
}

fn entry(row: &Row, shape: Shape) -> Entry {
    let top = Top::new(&row.top, row.listing);
    if shape == Shape::IdMaps {
        return with_actual_token(top);
    }
    // With no list to bound it, OpenAI's floor only says that the token is not among the top 20.
    let says_nothing = shape == Shape::Records && row.own.logprob == Some(FLOOR.into()) && row.top.is_empty();
    Entry {
        token: Token::of(&row.own),
        logprob: row.own.logprob.filter(|_| !says_nothing),
        top,
    }
}

/// vLLM's maps do not mark the actual token. It is the one ranked outside the list, or else the first key.
fn with_actual_token(top: Top) -> Entry {
    let outsider = top
        .alternatives
        .iter()
        .find(|alternative| alternative.rank() > Some(top.alternatives.len()));
    match outsider.or(top.alternatives.first()) {
        Some(actual) => Entry {
            token: actual.token.clone(),
            logprob: Some(actual.logprob.into()),
            top,
        },
        None => Entry::default(),
    }
}

/// Whether the keys of `prompt_logprobs` were sorted on saving, so that the first no longer is the actual token.
pub fn has_lost_key_order(prompt: &[Entry]) -> bool {
    prompt
        .iter()
        .filter(|entry| entry.top.listing == Listing::Keyed)
        .any(|entry| {
            let ranks_after_first = entry
                .top
                .alternatives
                .iter()
                .skip(1)
                .filter_map(|alternative| alternative.rank());
            !ranks_after_first.is_sorted()
        })
}
