//! Turns a reply into rows, and trusts it only if it holds all that was asked for.

use std::collections::HashMap;
use std::sync::Arc;

use logitdiff_core::internal::{
    Logprob, PartialRow, SPELLED_TOKEN_BIT, Scores, Sequence, Start, UNKNOWN_TOKEN, parse_reply,
};
use logitdiff_core::{Error, Result};
use serde::Deserialize;
use serde::de::IgnoredAny;

use super::client::Response;
use super::scorer::{Route, Scorer};
use crate::prompts::Prompt;

/// A certain token's logprob can round to just above 0.
const MAX_LOGPROB: f32 = 1e-3;
const AUDIT_IT: &str = "Run `logitdiff audit` on the URL to see what the server gets wrong.";

/// Tokens, and a row for each but the last.
#[derive(Default)]
pub struct Scored {
    pub tokens: Vec<u32>,
    pub rows: Vec<PartialRow>,
    pub spellings: HashMap<u32, Vec<u8>>,
}

impl Scored {
    /// Adds the first row of `step`, which may have generated another token than `next`.
    pub fn push_step(&mut self, step: Self, next: u32) {
        let mut row = step.rows.into_iter().next().unwrap_or_default();
        if step.tokens.first() != Some(&next) {
            row.actual = row.top.iter().find(|(id, _)| *id == next).map(|&(_, logprob)| Logprob::Exact(logprob));
        }
        self.rows.push(row);
    }

    pub fn into_sequence(self, generated_from: Option<usize>) -> Sequence {
        Sequence {
            tokens: Some(self.tokens),
            start: Start::At(0),
            generated_from,
            scores: Scores::Partial(Arc::new(self.rows)),
            states: Default::default(),
        }
    }
}

impl Scorer<'_> {
    /// The prompt's tokens with their rows.
    pub fn read_prompt(&self, response: &Response, prompt: &Prompt) -> Result<Scored> {
        let ignored = || {
            let cause =
                format!("the server ignores `{}`: it gives no logprobs for the prompt", self.prompt_parameter());
            Error::of_source(cause, "It cannot score given tokens. Save its generations, and compare those files.")
        };
        // A reply with no logprobs at all would fail in the parser, whose advice is for people who wrote the request.
        if response.status == 200 && self.route == Route::PromptLogprobs && lacks_prompt_logprobs(response) {
            return Err(ignored());
        }
        // Told the ids, the parser would drop the alternatives that an echo names by text.
        let (mut scored, generated_from) = self.read(response, prompt.ids().filter(|_| self.route != Route::Echo))?;
        // Without a count of the prompt's tokens, the one generated token passes for its last.
        let echoed = generated_from.filter(|&from| from < scored.tokens.len());
        let (fewest, most) = echoed.map_or((scored.tokens.len().saturating_sub(1), scored.tokens.len()), |n| (n, n));
        let length = prompt.ids().map_or(most, <[u32]>::len);
        scored.rows.truncate(length.saturating_sub(1));
        scored.tokens.truncate(length);
        let given = scored.rows.iter().filter(|row| row.actual.is_some()).count();
        if scored.tokens.first() == Some(&UNKNOWN_TOKEN) || (given == 0 && length > 1) {
            return Err(ignored());
        }
        if !(fewest..=most).contains(&length) {
            let cause = format!("the server echoes {fewest} tokens for a prompt of {length}");
            return Err(Error::of_source(cause, "Check that it adds no token, such as a BOS, to a prompt of ids."));
        }
        if given + 1 < length {
            return Err(Error::of_source(
                format!("the server scores only {given} of the {} tokens that it should", length - 1),
                AUDIT_IT,
            ));
        }
        if let Some(ids) = prompt.ids() {
            scored.tokens = ids.to_vec();
        }
        self.check_rows(&scored.rows).map(|()| scored)
    }

    /// The generated tokens alone, each with the row that scores it.
    pub fn read_generated(&self, response: &Response, prompt: &[u32]) -> Result<Scored> {
        let (mut scored, _) = self.read(response, Some(prompt))?;
        if !scored.tokens.starts_with(prompt) || scored.tokens.iter().any(|id| id & SPELLED_TOKEN_BIT != 0) {
            let cause = "the server gives no ids for the tokens that it generates";
            return Err(Error::of_source(cause, "Add ,generate=0 to the URL to leave out the decode path."));
        }
        scored.tokens.drain(..prompt.len());
        scored.rows.drain(..scored.rows.len().min(prompt.len() - 1));
        scored.rows.resize(scored.tokens.len(), PartialRow::default());
        let given = scored.rows.iter().filter(|row| row.actual.is_some()).count();
        // llama.cpp scores only the last token of each character.
        if given == 0 || (given < scored.tokens.len() && self.route != Route::EachPrefix) {
            return Err(Error::of_source(
                format!("the server scores {given} of {} generated tokens", scored.tokens.len()),
                AUDIT_IT,
            ));
        }
        self.check_rows(&scored.rows).map(|()| scored)
    }

    /// A reply's one sequence, with rows from position 0, and the index of its first generated token.
    fn read(&self, response: &Response, prompt: Option<&[u32]>) -> Result<(Scored, Option<usize>)> {
        if response.status != 200 || response.hides_error() {
            let next_step =
                "Check the server's log. Its limits may need ,top_k=N or ,model=NAME on the URL, or shorter prompts.";
            return Err(response.refusal(next_step));
        }
        let run = parse_reply(&self.server.address.root, &response.body, prompt)?;
        let [sequence @ Sequence { scores: Scores::Partial(given), start: Start::At(start), .. }] = &run.sequences[..]
        else {
            return Err(Error::of_source(
                format!("the reply holds {} sequences, not one", run.sequences.len()),
                AUDIT_IT,
            ));
        };
        let mut rows = vec![PartialRow::default(); *start];
        for index in 0..given.rows() {
            rows.push(given.read(index)?.into_owned());
        }
        let tokens = sequence.tokens.clone().unwrap_or_default();
        Ok((Scored { tokens, rows, spellings: run.spellings.clone() }, sequence.generated_from))
    }

    fn check_rows(&self, rows: &[PartialRow]) -> Result<()> {
        let scored = || rows.iter().filter(|row| row.actual.is_some());
        if let Some((_, value)) = scored().flat_map(|row| &row.top).find(|(_, value)| *value > MAX_LOGPROB) {
            let cause = format!("the server gives {value} as a logprob, so its values are logits or probabilities");
            return Err(Error::of_source(
                cause,
                "Have it send the model's own logprobs (vLLM: --logprobs-mode raw_logprobs).",
            ));
        }
        let lengths = scored().map(|row| row.top.len());
        // Alternatives that are keyed by text are left out where they collide, so there one full row has to do.
        let given = if self.route == Route::Echo { lengths.max().filter(|&most| most > 0) } else { lengths.min() };
        match given.filter(|&given| given + usize::from(self.route == Route::Echo) < self.top_k) {
            Some(given) => Err(Error::of_source(
                format!("the server gives {given} alternatives where {} were asked for", self.top_k),
                format!(
                    "If that is its limit, add ,top_k={} to the URL. If it scores after sampling, switch that off.",
                    given.max(1)
                ),
            )),
            None => Ok(()),
        }
    }
}

fn lacks_prompt_logprobs(response: &Response) -> bool {
    #[derive(Deserialize)]
    struct Completion {
        choices: Vec<Choice>,
    }
    #[derive(Deserialize)]
    struct Choice {
        prompt_logprobs: Option<IgnoredAny>,
    }
    let completion = serde_json::from_slice::<Completion>(&response.body);
    completion.is_ok_and(|completion| completion.choices.iter().all(|choice| choice.prompt_logprobs.is_none()))
}
