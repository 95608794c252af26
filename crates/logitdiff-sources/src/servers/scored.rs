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
use super::route::{Route, Scoring};
use super::server::Server;
use crate::prompts::Prompt;

/// A certain token's logprob can round to just above 0.
const MAX_LOGPROB: f32 = 1e-3;
pub const AUDIT_IT: &str = "Run `logitdiff audit` on the URL to see what the server gets wrong.";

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
            row.actual = row
                .top
                .iter()
                .find(|(id, _)| *id == next)
                .map(|&(_, logprob)| Logprob::Exact(logprob));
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

/// A reply's one sequence, with rows from position 0.
pub struct Parsed {
    pub scored: Scored,
    generated_from: Option<usize>,
    notes: Vec<String>,
}

impl Server {
    pub(super) fn parse(&self, body: &[u8], prompt: Option<&[u32]>) -> Result<Parsed> {
        let run = parse_reply(&self.address.root, body, prompt)?;
        let [
            sequence @ Sequence {
                scores: Scores::Partial(given),
                start: Start::At(start),
                ..
            },
        ] = &run.sequences[..]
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
        let scored = Scored {
            tokens,
            rows,
            spellings: run.spellings.clone(),
        };
        Ok(Parsed {
            scored,
            generated_from: sequence.generated_from,
            notes: run.notes,
        })
    }
}

impl Scoring<'_> {
    /// The prompt's tokens with their rows.
    pub fn read_prompt(&self, response: &Response, prompt: &Prompt) -> Result<Scored> {
        let ignored = || {
            let cause = format!(
                "the server ignores `{}`: it gives no logprobs for the prompt",
                self.prompt_parameter()
            );
            Error::of_source(cause, AUDIT_IT)
        };
        // A reply with no logprobs at all would fail in the parser, whose advice is for people who wrote the request.
        if response.status == 200 && self.route == Route::PromptLogprobs && lacks_prompt_logprobs(response) {
            return Err(ignored());
        }
        // Told the ids, the parser would drop the alternatives that an echo names by text.
        let Parsed {
            mut scored,
            generated_from,
            ..
        } = self.read(response, prompt.ids().filter(|_| self.route != Route::Echo))?;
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
            return Err(Error::of_source(
                cause,
                "Check that it adds no token, such as a BOS, to a prompt of ids.",
            ));
        }
        if given + 1 < length {
            return Err(Error::of_source(
                format!(
                    "the server scores only {given} of the {} tokens that it should",
                    length - 1
                ),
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
        let Parsed { mut scored, notes, .. } = self.read(response, Some(prompt))?;
        notes.into_iter().for_each(|note| self.server.note(note));
        if !scored.tokens.starts_with(prompt) || scored.tokens.iter().any(|id| id & SPELLED_TOKEN_BIT != 0) {
            let cause = "the server gives no ids for the tokens that it generates";
            return Err(Error::of_source(
                cause,
                "Add ,generate=0 to the URL to leave out the decode path.",
            ));
        }
        scored.tokens.drain(..prompt.len());
        scored.rows.drain(..scored.rows.len().min(prompt.len() - 1));
        scored.rows.resize(scored.tokens.len(), PartialRow::default());
        let given = scored.rows.iter().filter(|row| row.actual.is_some()).count();
        // llama.cpp scores only the last token of each character, and none that was drafted.
        if scored.tokens.is_empty() || (given < scored.tokens.len() && self.route != Route::EachPrefix) {
            return Err(Error::of_source(
                format!("the server scores {given} of {} generated tokens", scored.tokens.len()),
                AUDIT_IT,
            ));
        }
        self.check_rows(&scored.rows).map(|()| scored)
    }

    fn read(&self, response: &Response, prompt: Option<&[u32]>) -> Result<Parsed> {
        if response.status != 200 || response.hides_error() {
            let next_step =
                "Check the server's log. Its limits may need ,top_k=N or ,model=NAME on the URL, or shorter prompts.";
            return Err(response.refusal(next_step));
        }
        self.server.parse(&response.body, prompt)
    }

    fn check_rows(&self, rows: &[PartialRow]) -> Result<()> {
        refuse_positive(rows.iter().flat_map(|row| &row.top).map(|&(_, value)| value))?;
        let lengths = rows.iter().filter(|row| row.actual.is_some()).map(|row| row.top.len());
        // Alternatives that are keyed by text are left out where they collide, so there one full row has to do.
        let given = if self.route == Route::Echo {
            lengths.max().filter(|&most| most > 0)
        } else {
            lengths.min()
        };
        match given.filter(|&given| given + usize::from(self.route == Route::Echo) < self.top_k) {
            Some(given) => Err(too_few_alternatives(given, self.top_k)),
            None => Ok(()),
        }
    }
}

pub fn refuse_positive(mut values: impl Iterator<Item = f32>) -> Result<()> {
    match values.find(|&value| value > MAX_LOGPROB) {
        Some(value) => Err(Error::of_source(
            format!("the server gives {value} as a logprob, so its values are logits or probabilities"),
            "Have it send the model's own logprobs (vLLM: --logprobs-mode raw_logprobs).",
        )),
        None => Ok(()),
    }
}

pub fn too_few_alternatives(given: usize, asked: usize) -> Error {
    Error::of_source(
        format!("the server gives {given} alternatives where {asked} were asked for"),
        format!(
            "If that is its limit, add ,top_k={} to the URL. If it scores after sampling, switch that off.",
            given.max(1)
        ),
    )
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
