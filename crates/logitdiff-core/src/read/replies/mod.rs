//! The replies of OpenAI, vLLM, SGLang and llama.cpp as runs.

mod choice;
mod dialects;
mod request;

use std::collections::BTreeMap;

use self::choice::Choice;
pub use self::request::Prompts;
use super::contents::add_note;
use super::json::Json;
use super::limits;
use super::storage::cut_short;
use crate::run::Run;
use crate::{Error, Result};

pub fn matches(record: &Json) -> bool {
    let reply = unwrap_batch(record);
    let marks = ["choices", "meta_info", "completion_probabilities", "tokens_evaluated", "done"];
    let is_line =
        reply["logprobs"].list().is_ok_and(|values| matches!(values.first(), Some(Json::Null | Json::Number(_))));
    let is_marked = marks.iter().any(|&key| !reply[key].is_null()) || reply["object"].text() == Some("response");
    !is_line && (is_marked || error_in(reply).is_some())
}

/// OpenAI's and vLLM's batch jobs wrap each reply.
fn unwrap_batch(record: &Json) -> &Json {
    record["response"]["body"].or(record)
}

fn error_in(reply: &Json) -> Option<&Json> {
    let is_bare = reply["object"].text() == Some("error") || (reply.fields().len() == 1 && !reply["detail"].is_null());
    if is_bare { Some(reply) } else { reply.get("error").filter(|error| !error.is_null()) }
}

pub fn refusal(error: &Json) -> Error {
    let message = error["message"].or(&error["detail"]).or(error).text().unwrap_or("no reason given");
    let message: String = message.chars().take(500).collect();
    Error::new(format!("this is a server's error reply: {message:?}"), "Mend the request and ask again.")
}

pub fn cut_off() -> Error {
    cut_short("the stream ends before its last event")
}

/// Gathers whole replies and streamed events, in the order they came, into a run.
pub struct Replies<'a> {
    prompts: &'a Prompts,
    run: Option<Run>,
    /// The reply being gathered: its id, its choices, and its counts of prompt and generated tokens.
    id: Json,
    choices: BTreeMap<usize, Choice>,
    usage: [Option<usize>; 2],
}

impl<'a> Replies<'a> {
    pub fn new(prompts: &'a Prompts) -> Self {
        Self { prompts, run: None, id: Json::Null, choices: BTreeMap::new(), usage: [None; 2] }
    }

    /// Adds a reply or a part of one. `is_event` says that it came in a stream.
    pub fn push(&mut self, record: &Json, is_event: bool) -> Result<()> {
        let reply = unwrap_batch(record);
        if let Some(error) = error_in(reply) {
            return Err(refusal(error));
        }
        let choices = dialects::choices(reply, is_event)?;
        let id = reply["id"].or(&reply["meta_info"]["id"]);
        let restarts = |(index, choice): &(usize, Choice)| {
            choice.has_scores() && self.choices.get(index).is_some_and(|earlier| earlier.is_finished)
        };
        let all_finished = self.choices.values().all(|choice| choice.is_finished);
        if (*id != self.id && all_finished && !choices.is_empty()) || choices.iter().any(restarts) {
            self.close()?;
        }
        self.id = id.clone();
        for (index, choice) in choices {
            self.choices.entry(index).or_default().extend(choice);
        }
        let generated = reply["usage"]["completion_tokens"].or(&reply["timings"]["predicted_n"]);
        self.usage = [reply["usage"]["prompt_tokens"].count().or(self.usage[0]), generated.count().or(self.usage[1])];
        if let Some(model) = reply["model"].text() {
            self.run.get_or_insert_default().provenance.entry("model".to_owned()).or_insert_with(|| model.to_owned());
        }
        Ok(())
    }

    /// The stream has said that it is done.
    pub fn end_stream(&mut self) -> Result<()> {
        self.choices.values_mut().for_each(|choice| choice.is_finished = true);
        self.close()
    }

    /// Ends the reply being gathered.
    fn close(&mut self) -> Result<()> {
        let (choices, usage) = (std::mem::take(&mut self.choices), std::mem::take(&mut self.usage));
        let total = choices.len();
        for (order, mut choice) in choices.into_values().enumerate() {
            let run = self.run.get_or_insert_default();
            // Usage is summed over a reply's choices.
            if total == 1 {
                choice.prompt_count = choice.prompt_count.or(usage[0]);
                choice.generated_count = choice.generated_count.or(usage[1]);
            }
            if let Some(ids) = self.prompts.of_choice(order, total).filter(|_| choice.prompt_ids.is_empty()) {
                choice.prompt_ids = ids.to_vec();
                self.prompts.note.iter().for_each(|note| add_note(run, note));
            }
            check(&choice)?;
            choice.push_to(run)?;
            limits::check("sequences", run.sequences.len() as u64, limits::SEQUENCES)?;
        }
        Ok(())
    }

    /// The run of all the replies so far, if there were any.
    pub fn take(&mut self) -> Result<Option<Run>> {
        self.close()?;
        match self.run.take() {
            Some(run) if run.sequences.iter().all(|sequence| sequence.scores.rows() == 0) => Err(Error::new(
                "the reply holds no logprobs",
                "Ask for them: `logprobs` (OpenAI, vLLM), `return_logprob` (SGLang) or `n_probs` (llama.cpp).",
            )),
            run => Ok(run),
        }
    }
}

fn check(choice: &Choice) -> Result<()> {
    if !choice.is_finished {
        return Err(cut_off());
    }
    if choice.prompt_ids.is_empty() && dialects::has_lost_key_order(&choice.prompt) {
        return Err(Error::new(
            "the keys of `prompt_logprobs` were reordered, and nothing else says which token was the actual one",
            "Save the reply as it came, or ask for `return_token_ids`.",
        ));
    }
    Ok(())
}
