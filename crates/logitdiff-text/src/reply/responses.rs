//! OpenAI's Responses API: a whole response, or one event of its stream.

use super::lists;
use super::model::{Answer, Choice, Origin, Usage};
use super::scores::Parsed;
use crate::json::Json;

/// The field of a list that the deltas of a stream make up.
const DELTAS: &str = "logprobs";
/// The field of a list that a whole response holds.
const OUTPUT: &str = "output";

pub fn is_response(body: &Json) -> bool {
    body["object"].text() == Some("response")
        || body["output"][0].get("content").is_some()
        || event_kind(body).is_some()
}

/// What follows `response.` in the type of an event.
pub fn event_kind(body: &Json) -> Option<&str> {
    body["type"].text()?.strip_prefix("response.")
}

/// The choice of a stream's last event is cumulative, since that event holds the whole response again.
pub fn read(body: &Json, origin: Origin) -> Parsed<Answer> {
    match event_kind(body) {
        None | Some("completed" | "incomplete" | "failed") => whole(body["response"].or(body), origin),
        Some("output_text.delta") => {
            let output = lists::records(DELTAS, body["logprobs"].each(), origin)?;
            Ok(unfinished(Choice {
                text: body["delta"].text().map(str::to_owned),
                output,
                ..Choice::default()
            }))
        }
        Some("output_item.added") => Ok(unfinished(Choice {
            diverted: !is_message(&body["item"]),
            ..Choice::default()
        })),
        // The rest say again what the deltas said, or are not about tokens.
        Some(_) => Ok(Answer::default()),
    }
}

fn unfinished(choice: Choice) -> Answer {
    Answer {
        choices: vec![Choice {
            goes_on: true,
            ..choice
        }],
        ..Answer::default()
    }
}

fn is_message(item: &Json) -> bool {
    item["type"].text().is_none_or(|kind| kind == "message")
}

fn whole(response: &Json, origin: Origin) -> Parsed<Answer> {
    let items = response["output"].items();
    let contents: Vec<&Json> = items
        .iter()
        .filter(|item| is_message(item))
        .flat_map(|item| item["content"].items())
        .collect();
    let entries = contents.iter().flat_map(|content| content["logprobs"].each());
    let is_cut_by_length = response["incomplete_details"]["reason"].text() == Some("max_output_tokens");
    let usage = Usage {
        prompt: response["usage"]["input_tokens"].integer(),
        completion: response["usage"]["output_tokens"].integer(),
        reasoning: response["usage"]["output_tokens_details"]["reasoning_tokens"].integer(),
        ..Usage::default()
    };
    let is_vllm = response
        .get("kv_transfer_params")
        .or(response.get("output_messages"))
        .is_some();
    let choice = Choice {
        text: Some(contents.iter().filter_map(|content| content["text"].text()).collect()),
        diverted: !items.iter().all(is_message),
        finish_reason: Some(if is_cut_by_length { "length" } else { "stop" }.into()),
        is_cumulative: true,
        counts_hidden_tokens: !is_vllm,
        lists_fragments: is_vllm,
        output: lists::records(OUTPUT, entries, origin)?,
        usage,
        ..Choice::default()
    };
    let error = &response["error"];
    Ok(Answer {
        id: response.get("id").cloned(),
        model: response["model"].text().map(str::to_owned),
        choices: vec![choice],
        usage,
        error: (!error.is_null()).then(|| error["message"].text().map_or_else(|| error.to_string(), str::to_owned)),
        ..Answer::default()
    })
}
