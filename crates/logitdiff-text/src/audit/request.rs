//! What a request asks for, in any dialect.

use crate::encoding::json_file;
use crate::error::{Error, Result};
use crate::json::Json;
use crate::reply::{Choice, Prompt, prompt_field, prompts, request_body};

const LENGTH_LIMITS: [&str; 6] = [
    "max_completion_tokens",
    "max_output_tokens",
    "max_tokens",
    "max_new_tokens",
    "n_predict",
    "num_predict",
];

/// The parts of a request that say what the reply should hold.
#[derive(Debug, Clone, Default)]
pub struct Request {
    pub prompts: Vec<Prompt>,
    pub choices_per_prompt: usize,
    pub echo: bool,
    pub wants_output: bool,
    pub wants_prompt: bool,
    pub output_alternatives: Option<usize>,
    pub prompt_alternatives: Option<usize>,
    pub max_tokens: Option<usize>,
    pub has_stop_strings: bool,
    /// The start of the assistant's message, which some servers repeat in the text, with no entries for it.
    pub prefill: String,
    pub greedy: bool,
    /// Whether the values are those left by the sampler, which drops alternatives.
    pub after_sampling: bool,
    /// The HTTP status, where it was saved with the request.
    pub status: Option<u16>,
}

impl Request {
    pub fn prompt_of(&self, choice: &Choice) -> Option<&Prompt> {
        self.prompts.get(choice.index / self.choices_per_prompt.max(1))
    }
}

pub fn read(file: &[u8]) -> Result<Request> {
    let saved = json_file(file)?;
    let body = request_body(&saved);
    if !body["contents"].is_null() {
        return Ok(to_gemini(body, &saved));
    }
    let prompt = prompt_field(body);
    if prompt.is_null() && body.any_of(&["messages", "input"]).is_null() {
        let cause = "this is not a request, since it has no `prompt`, `messages`, `input` or `input_ids`";
        return Err(Error::Layout(cause.into()));
    }
    let sampling = body.any_of(&["sampling_params", "options"]).or(body);
    let output_alternatives = body
        .any_of(&["top_logprobs", "n_probs", "top_logprobs_num", "logprobs"])
        .integer();
    let scores_whole_prompt = body["return_logprob"].is_true() && body["logprob_start_len"].integer() == Some(0);
    let last_message = body["messages"].items().last();
    let stop = &sampling["stop"];
    Ok(Request {
        prompts: prompts(body),
        choices_per_prompt: sampling["n"].integer().unwrap_or(1),
        // In a chat request, `echo` is about the last message and not about logprobs.
        echo: body["echo"].is_true() && !prompt.is_null(),
        wants_output: body.any_of(&["logprobs", "return_logprob"]).is_true()
            || body["logprobs"].integer::<i64>().is_some()
            || body["include"]
                .items()
                .iter()
                .any(|part| part.text() == Some("message.output_text.logprobs"))
            || body["n_probs"].integer::<usize>() > Some(0),
        wants_prompt: scores_whole_prompt || body["prompt_logprobs"].integer::<i64>().is_some(),
        output_alternatives,
        prompt_alternatives: body["prompt_logprobs"].integer().or(output_alternatives),
        max_tokens: sampling.any_of(&LENGTH_LIMITS).integer(),
        has_stop_strings: stop.text().is_some() || !stop.items().is_empty(),
        prefill: last_message
            .filter(|last| last["role"].text() == Some("assistant"))
            .and_then(|last| last["content"].text())
            .unwrap_or_default()
            .into(),
        greedy: sampling["temperature"].number() == Some(0.0),
        after_sampling: body["post_sampling_probs"].is_true(),
        status: saved["status"].integer(),
    })
}

fn to_gemini(body: &Json, saved: &Json) -> Request {
    let settings = body.any_of(&["generationConfig", "generation_config", "config"]);
    Request {
        choices_per_prompt: settings
            .any_of(&["candidateCount", "candidate_count"])
            .integer()
            .unwrap_or(1),
        wants_output: settings.any_of(&["responseLogprobs", "response_logprobs"]).is_true(),
        output_alternatives: settings["logprobs"].integer(),
        max_tokens: settings.any_of(&["maxOutputTokens", "max_output_tokens"]).integer(),
        has_stop_strings: settings.any_of(&["stopSequences", "stop_sequences"]).count() > 0,
        greedy: settings["temperature"].number() == Some(0.0),
        status: saved["status"].integer(),
        ..Request::default()
    }
}
