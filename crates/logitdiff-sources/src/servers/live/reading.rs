//! Reads a reply or a stream, as far as it is sure which token each row belongs to.

use std::collections::HashMap;

use logitdiff_core::internal::{Logprob, PartialRow, spelled_token};
use logitdiff_text::Reply;
use logitdiff_text::reply::{Choice, Row, Score};
use serde::Deserialize;
use serde_json::Value;

use super::dialect::Dialect;
use crate::servers::client::Response;
use crate::servers::generation::is_unclear;

/// Servers send this or less for minus infinity.
const FLOOR: f64 = -100.0;

#[derive(Clone, Default)]
pub struct Generation {
    /// Where the server gives no ids, these stand for the tokens' texts.
    pub tokens: Vec<u32>,
    /// The row from which each token was drawn. That of a drafted token may be empty.
    pub rows: Vec<PartialRow>,
    /// From position 0, where they were asked for.
    pub prompt_rows: Vec<PartialRow>,
    /// The text of each token that has no id. It is empty unless they join to the reply's text.
    pub spellings: HashMap<u32, String>,
    pub prompt_tokens: Option<usize>,
    /// How many of the prompt's tokens the server says that it took from its cache.
    pub cached: Option<usize>,
    /// None unless the reply says that tokens were drafted.
    pub accepted_drafts: Option<usize>,
}

/// Why a request has no generation.
#[derive(Clone)]
pub enum Refusal {
    /// The server does not allow it. This and the next two hold its own words.
    Declined(String),
    Failed(String),
    /// It failed since JSON cannot hold its values.
    NotFinite(String),
    WithoutLogprobs,
}

impl Refusal {
    /// A clause that follows "the server".
    pub fn describe(&self) -> String {
        match self {
            Self::Declined(complaint) | Self::Failed(complaint) | Self::NotFinite(complaint) => {
                format!("answers with {complaint}")
            }
            Self::WithoutLogprobs => "answers without logprobs".to_owned(),
        }
    }

    fn failure(complaint: String) -> Self {
        if complaint.contains("NaN") || complaint.contains("Out of range float") {
            Self::NotFinite(complaint)
        } else {
            Self::Failed(complaint)
        }
    }
}

pub fn read(response: &Response, dialect: Dialect, alternatives: usize) -> Result<Generation, Refusal> {
    if response.status != 200 {
        return match Refusal::failure(response.complaint()) {
            Refusal::Failed(complaint) if ends_in_a_fragment(dialect, &complaint) => Ok(Generation::default()),
            Refusal::Failed(complaint) if response.status < 500 => Err(Refusal::Declined(complaint)),
            failure => Err(failure),
        };
    }
    let reply = Reply::parse(&response.body).map_err(|error| Refusal::Failed(format!("a reply in which {error}")))?;
    let answer = reply.into_answers().pop().unwrap_or_default();
    match answer.error {
        Some(error) if ends_in_a_fragment(dialect, &error) => return Ok(Generation::default()),
        Some(error) => return Err(Refusal::failure(format!("the error {error:?}"))),
        None if answer.cut => return Err(Refusal::Failed("a stream that is cut off".to_owned())),
        None => {}
    }
    let choice = answer.choices.first().ok_or(Refusal::WithoutLogprobs)?;
    let namer = Namer {
        by_id: dialect.takes_ids(),
        alternatives,
    };
    let mut generation = namer.generation(choice, answer.usage.completion);
    generation.prompt_tokens = answer.usage.prompt;
    Counts::last_in(&response.body).add_to(&mut generation, answer.usage.completion);
    Ok(generation)
}

/// llama.cpp fails a request whose last token leaves a character unfinished.
fn ends_in_a_fragment(dialect: Dialect, complaint: &str) -> bool {
    dialect == Dialect::LlamaCpp && (complaint.contains("Failed to parse input") || complaint.contains("UTF-8"))
}

struct Namer {
    by_id: bool,
    alternatives: usize,
}

impl Namer {
    fn generation(&self, choice: &Choice, counted_tokens: Option<usize>) -> Generation {
        let mut generation = Generation::default();
        let entries = choice.output.as_ref().map_or(&[][..], |list| &list.rows);
        // Some servers give the tokens of one character a single entry, and no later row then has a sure position.
        let may_merge = counted_tokens.is_some_and(|tokens| tokens > entries.len());
        let mut joined = String::new();
        for entry in entries {
            let spelling = spelling_of(&entry.own).unwrap_or_default();
            let Some(token) = self.name(&entry.own).filter(|_| spelling.is_ascii() || !may_merge) else {
                break;
            };
            generation.tokens.push(token);
            generation.rows.push(self.row(entry));
            if !self.by_id {
                let text = String::from_utf8_lossy(spelling).into_owned();
                joined += &text;
                generation.spellings.insert(token, text);
            }
        }
        if !choice.text.as_deref().unwrap_or_default().starts_with(&joined) {
            generation.spellings.clear();
        }
        if let Some(list) = &choice.prompt {
            generation.prompt_rows = list.rows.iter().skip(1).map(|entry| self.row(entry)).collect();
        }
        generation
    }

    fn name(&self, score: &Score) -> Option<u32> {
        if self.by_id {
            return score.id;
        }
        spelling_of(score).filter(|bytes| !is_unclear(bytes)).map(spelled_token)
    }

    fn row(&self, entry: &Row) -> PartialRow {
        let mut scores: Vec<(&Score, f64)> = Vec::new();
        for score in &entry.top {
            scores.extend(score.logprob.map(|logprob| (score, logprob)));
        }
        // JSON has no NaN, and some servers write null for it.
        if scores.is_empty() {
            scores.extend(entry.top.first().map(|score| (score, f64::NAN)));
        }
        // Servers add the actual token to the list, wherever it ranks.
        scores.sort_by(|one, other| other.1.total_cmp(&one.1));
        scores.truncate(self.alternatives);
        let mut top: Vec<(u32, f32)> = Vec::new();
        for (score, logprob) in scores {
            if let Some(token) = self.name(score)
                && (logprob > FLOOR || logprob.is_nan())
                && top.iter().all(|&(listed, _)| listed != token)
            {
                top.push((token, logprob as f32));
            }
        }
        PartialRow {
            actual: entry.own.logprob.map(|logprob| Logprob::Exact(logprob as f32)),
            top,
            step: 0.0,
        }
    }
}

fn spelling_of(score: &Score) -> Option<&[u8]> {
    let text = score.token.as_deref().map(str::as_bytes);
    score.bytes.as_deref().or(text)
}

/// The parts of a reply, or of a stream's last event, that say how it was made.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Counts {
    usage: Value,
    timings: Value,
    meta_info: Value,
}

impl Counts {
    fn last_in(body: &[u8]) -> Self {
        let text = String::from_utf8_lossy(body);
        let mut events = text.lines().rev().map(|line| line.trim_start_matches("data:"));
        serde_json::from_str(&text)
            .ok()
            .or_else(|| events.find_map(|event| serde_json::from_str(event).ok()))
            .unwrap_or_default()
    }

    fn add_to(&self, generation: &mut Generation, tokens: Option<usize>) {
        let count = |value: &Value| value.as_u64().map(|count| count as usize);
        generation.cached = count(&self.timings["cache_n"])
            .or(count(&self.meta_info["cached_tokens"]))
            .or(count(&self.usage["prompt_tokens_details"]["cached_tokens"]));
        // Each of SGLang's steps gives one token of its own, and so does the prefill.
        let beyond_steps = count(&self.meta_info["spec_verify_ct"])
            .zip(tokens)
            .map(|(steps, tokens)| tokens.saturating_sub(steps + 1));
        generation.accepted_drafts = count(&self.timings["draft_n_accepted"]).or(beyond_steps);
    }
}
