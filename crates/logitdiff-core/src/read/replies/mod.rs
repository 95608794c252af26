//! The replies of servers as runs. `logitdiff_text::reply` knows their dialects.

mod completion;
mod entries;
mod refusals;
mod request;

use logitdiff_text::json::Json;
use logitdiff_text::reply::{
    Answer, Choice, add_event, error_message, frame_body, is_gemini, is_response, read_frame, settle,
};

use self::completion::{Completion, LEFT_OUT_DRAFTED};
use self::refusals::server_error;
pub use self::refusals::{bad_layout, cut_off};
pub use self::request::Prompts;
use super::joining::add_note;
use crate::run::Run;
use logitdiff_files::limits;
use logitdiff_files::{Error, Result};

pub fn matches(record: &Json) -> bool {
    const MARKS: [&str; 5] = [
        "choices",
        "meta_info",
        "completion_probabilities",
        "tokens_evaluated",
        "done",
    ];
    let reply = frame_body(record);
    let first_logprob = reply["logprobs"].each().next();
    let is_our_own_line = first_logprob.is_some_and(|first| first.is_null() || first.number().is_some());
    let is_marked = !reply.any_of(&MARKS).is_null() || is_response(reply) || is_gemini(reply);
    !is_our_own_line && (is_marked || error_message(reply).is_some())
}

/// Gathers whole replies and streamed events, in the order they came, into a run.
pub struct Replies<'a> {
    prompts: &'a Prompts,
    run: Option<Run>,
    /// The reply that is being gathered.
    answer: Answer,
}

impl<'a> Replies<'a> {
    pub fn new(prompts: &'a Prompts) -> Self {
        Self {
            prompts,
            run: None,
            answer: Answer::default(),
        }
    }

    /// Adds a reply or a part of one. `is_event` says that it came in a stream.
    pub fn push(&mut self, frame: &Json, is_event: bool) -> Result<()> {
        // Made first, so that a reply with nothing in it is refused for that.
        self.run.get_or_insert_default();
        let next = read_frame(frame, 0, is_event).map_err(bad_layout)?;
        let aborted = next.choices.iter().find_map(|choice| choice.aborted.as_ref());
        if let Some(message) = next.error.as_ref().or(aborted) {
            return Err(server_error(message));
        }
        if self.is_another_reply(&next) {
            self.close()?;
        }
        if let Some(model) = &next.model {
            self.run
                .get_or_insert_default()
                .provenance
                .entry("model".to_owned())
                .or_insert_with(|| model.clone());
        }
        add_event(&mut self.answer, next);
        Ok(())
    }

    /// Another reply has another id, or scores for a choice that has finished.
    fn is_another_reply(&self, next: &Answer) -> bool {
        let earlier = &self.answer.choices;
        let has_finished = |index| earlier.iter().any(|choice| choice.index == index && !choice.goes_on);
        let restarts = next
            .choices
            .iter()
            .any(|choice| has_finished(choice.index) && has_scores(choice));
        let all_finished = earlier.iter().all(|choice| !choice.goes_on);
        restarts || (next.id != self.answer.id && all_finished && !next.choices.is_empty())
    }

    /// The stream has said that it is done.
    pub fn end_stream(&mut self) -> Result<()> {
        for choice in &mut self.answer.choices {
            choice.goes_on = false;
        }
        self.close()
    }

    /// Ends the reply being gathered.
    fn close(&mut self) -> Result<()> {
        settle(&mut self.answer);
        let Answer { choices, usage, .. } = std::mem::take(&mut self.answer);
        let first_prompt = choices.first().and_then(|choice| choice.prompt.as_ref());
        let total = choices.len();
        let shared_prompt = first_prompt
            .filter(|list| total > 1 && list.rows.iter().all(|row| row.origin.slot.is_none()))
            .cloned();
        for (order, choice) in choices.into_iter().enumerate() {
            if choice.goes_on {
                return Err(cut_off());
            }
            // A reply's usage is summed over its choices.
            let usage = if total == 1 { usage } else { choice.usage };
            let mut completion = Completion::new(choice, shared_prompt.as_ref(), usage)?;
            let run = self.run.get_or_insert_default();
            if let Some(ids) = self.prompts.of_choice(order, total)
                && completion.prompt_ids.is_empty()
            {
                completion.prompt_ids = ids.to_vec();
                self.prompts.note.iter().for_each(|note| add_note(run, note));
            }
            completion.push_to(run)?;
            limits::check("sequences", run.sequences.len() as u64, limits::SEQUENCES)?;
        }
        Ok(())
    }

    /// The run of all the replies so far, if there were any.
    pub fn take(&mut self) -> Result<Option<Run>> {
        self.close()?;
        match self.run.take() {
            Some(run) if run.sequences.iter().all(|sequence| sequence.scores.rows() == 0) => Err(no_logprobs(&run)),
            run => Ok(run),
        }
    }
}

fn no_logprobs(run: &Run) -> Error {
    let next_step = if run.notes.iter().any(|note| note == LEFT_OUT_DRAFTED) {
        "Its zeros are those of speculative decoding, so start the server without that."
    } else {
        "Ask for them: `logprobs` (OpenAI, vLLM, Ollama), `return_logprob` (SGLang) or `n_probs` (llama.cpp)."
    };
    Error::new("the reply holds no logprobs", next_step)
}

fn has_scores(choice: &Choice) -> bool {
    let mut rows = choice.lists().flat_map(|(_, list)| &list.rows);
    rows.any(|row| row.own.logprob.is_some() || !row.top.is_empty())
}
