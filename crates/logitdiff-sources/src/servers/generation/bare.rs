//! Recordings of generations that have neither their prompts nor ids, because no model lent its tokenizer.

use logitdiff_core::internal::UNKNOWN_TOKEN;
use logitdiff_core::{Error, Result, Run};

pub fn is_bare(run: &Run) -> bool {
    let mut first_tokens = run.sequences.iter().map(|sequence| sequence.tokens.as_ref()?.first());
    run.provenance.contains_key("server") && first_tokens.all(|first| first == Some(&UNKNOWN_TOKEN))
}

/// A side that was given the same prompts has scored the prompts, and not what was generated after them.
pub fn refuse_bare_beside_scored(runs: &[Run]) -> Result<()> {
    let scores_prompts = |run: &Run| {
        run.sequences.iter().any(|sequence| {
            sequence
                .tokens
                .as_ref()
                .is_some_and(|tokens| tokens.first() != Some(&UNKNOWN_TOKEN))
        })
    };
    match runs.iter().find(|run| is_bare(run)) {
        Some(bare) if runs.iter().any(scores_prompts) => Err(Error::usage(
            "it holds generations without token ids, which the other side cannot score",
            "Add ,tokenizer=MODEL to the URL of the server that generated them, and run it again.",
        )
        .in_file(&bare.name)),
        _ => Ok(()),
    }
}
