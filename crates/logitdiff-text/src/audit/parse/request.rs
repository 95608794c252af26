//! What a request asks for, in any dialect.

use crate::audit::model::{Prompt, Request};
use crate::json::{self, Json, Lookup};
use crate::{Error, Result};

pub fn request(file: &[u8]) -> Result<Request> {
    let saved = json::parse(file)?;
    let body = if saved.at("body").fields().is_empty() { &saved } else { saved.at("body") };
    let prompt = body.any_of(&["prompt", "input_ids", "text"]);
    if prompt.is_null() && body.at("messages").is_null() {
        return Err(Error::Layout("this is not a request, since it has no `prompt`, `messages` or `input_ids`".into()));
    }
    let sampling = Some(body.at("sampling_params")).filter(|inner| !inner.is_null()).unwrap_or(body);
    let output_alternatives = body.any_of(&["top_logprobs", "n_probs", "top_logprobs_num", "logprobs"]).integer();
    let scores_whole_prompt = body.at("return_logprob").is_true() && body.at("logprob_start_len").integer() == Some(0);
    let last_message = body.at("messages").items().last();
    let stop = sampling.at("stop");
    Ok(Request {
        prompts: prompts(prompt),
        choices_per_prompt: sampling.at("n").integer().unwrap_or(1),
        // In a chat request, `echo` is about the last message and not about logprobs.
        echo: body.at("echo").is_true() && !prompt.is_null(),
        wants_output: body.any_of(&["logprobs", "return_logprob"]).is_true()
            || body.at("logprobs").integer::<i64>().is_some()
            || body.at("n_probs").integer::<usize>() > Some(0),
        wants_prompt: scores_whole_prompt || body.at("prompt_logprobs").integer::<i64>().is_some(),
        output_alternatives,
        prompt_alternatives: body.at("prompt_logprobs").integer().or(output_alternatives),
        max_tokens: sampling.any_of(&["max_completion_tokens", "max_tokens", "max_new_tokens", "n_predict"]).integer(),
        has_stop_strings: stop.text().is_some() || !stop.items().is_empty(),
        prefill: last_message
            .filter(|last| last.at("role").text() == Some("assistant"))
            .and_then(|last| last.at("content").text())
            .unwrap_or_default()
            .into(),
        greedy: sampling.at("temperature").number() == Some(0.0),
        after_sampling: body.at("post_sampling_probs").is_true(),
        status: saved.at("status").integer(),
    })
}

fn prompts(prompt: &Json) -> Vec<Prompt> {
    let one = |prompt: &Json| {
        prompt.text().map(|text| Prompt::Text(text.into())).or_else(|| prompt.integers().map(Prompt::Ids))
    };
    one(prompt).map(|prompt| vec![prompt]).or_else(|| prompt.items().iter().map(one).collect()).unwrap_or_default()
}
