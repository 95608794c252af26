//! Reads a frame: one JSON value that is a whole reply, or one event of a stream.

use super::joining::add_choice;
use super::model::{Answer, Choice, Origin, Usage};
use super::scores::{Parsed, token_id};
use super::{gemini, lists, responses};
use crate::json::Json;

/// A frame without `choices` is its own only choice if it has one of these keys.
const KEYS_OF_A_CHOICE: [&str; 6] = [
    "content",
    "text",
    "done",
    "meta_info",
    "completion_probabilities",
    "logprobs",
];

/// Where tokens go that are not part of the text.
const DIVERSIONS: [&str; 6] = [
    "reasoning_content",
    "reasoning",
    "thinking",
    "tool_calls",
    "function_call",
    "refusal",
];

/// A line of a batch job's output holds the reply under `response.body`.
pub fn frame_body(frame: &Json) -> &Json {
    frame["response"]["body"].or(frame)
}

/// What the server said in place of an answer.
pub fn error_message(body: &Json) -> Option<String> {
    let error = match body["object"].text() {
        Some("error") => body,
        _ if body["type"].text() == Some("error") => body["error"].or(body),
        _ if body["choices"].is_null() => body.any_of(&["error", "detail"]),
        _ => &body["error"],
    };
    (!error.is_null()).then(|| message_of(error))
}

fn message_of(error: &Json) -> String {
    let text = error.any_of(&["message", "detail"]).or(error).text();
    text.map_or_else(|| error.to_string(), str::to_owned)
}

/// `number` counts the frames of a file, and `is_event` says that this one came in a stream.
pub fn read_frame(frame: &Json, number: u32, is_event: bool) -> Parsed<Answer> {
    let body = frame_body(frame);
    let origin = |slot| Origin {
        frame: number,
        slot,
        position: 0,
    };
    if responses::is_response(body) {
        return responses::read(body, origin(None));
    }
    if gemini::is_gemini(body) {
        return gemini::read(body, origin(None));
    }
    let mut answer = Answer {
        id: Some(body["id"].or(&body["meta_info"]["id"]))
            .filter(|id| !id.is_null())
            .cloned(),
        model: body["model"].text().map(str::to_owned),
        usage: usage(body),
        error: error_message(body),
        ..Answer::default()
    };
    for (slot, part) in (0..).zip(body["choices"].each()) {
        let mut choice = choice(&part, body, origin(Some(slot)))?;
        choice.goes_on = is_chunk(&part, body, is_event) && choice.finish_reason.as_deref().is_none_or(str::is_empty);
        // A chat reply holds the prompt's list once, outside its choices.
        if slot == 0 && choice.prompt.is_none() {
            choice.prompt = lists::prompt(body, origin(None))?;
        }
        add_choice(&mut answer, choice);
    }
    if body["choices"].is_null() && !body.any_of(&KEYS_OF_A_CHOICE).is_null() {
        add_choice(&mut answer, only_choice(body, origin(None))?);
    }
    Ok(answer)
}

fn usage(body: &Json) -> Usage {
    let counts = body.any_of(&["usage", "meta_info"]).or(body);
    Usage {
        prompt: counts
            .any_of(&["prompt_tokens", "tokens_evaluated", "prompt_eval_count"])
            .integer(),
        completion: counts
            .any_of(&["completion_tokens", "tokens_predicted", "eval_count"])
            .integer(),
        reasoning: counts["completion_tokens_details"]["reasoning_tokens"].integer(),
        timed: body["timings"]["predicted_n"].integer(),
    }
}

/// Chunks may be saved without their `data:`, and then only their keys give them away.
fn is_chunk(part: &Json, body: &Json, is_event: bool) -> bool {
    is_event || !part["delta"].is_null() || (part.get("finish_reason").is_some() && body["usage"].is_null())
}

/// The dialects of SGLang, llama.cpp and Ollama.
fn only_choice(body: &Json, origin: Origin) -> Parsed<Choice> {
    let mut choice = choice(body, body, origin)?;
    choice.usage = usage(body);
    choice.output_ids.extend(ids(body, "tokens")?.unwrap_or_default());
    let end = body["meta_info"].get("finish_reason");
    choice.goes_on = *body.any_of(&["stop", "done"]) == Json::Bool(false) || end.is_some_and(Json::is_null);
    choice.aborted = end.filter(|end| end["type"].text() == Some("abort")).map(message_of);
    Ok(choice)
}

fn choice(part: &Json, body: &Json, origin: Origin) -> Parsed<Choice> {
    let (meta, message) = (&part["meta_info"], part.any_of(&["message", "delta"]).or(part));
    let output = lists::output(part, origin)?;
    let lists_all_so_far = output
        .as_ref()
        .is_none_or(|list| Some(list.rows.len()) == meta["completion_tokens"].integer());
    let finish_reason = part
        .any_of(&["finish_reason", "stop_type", "done_reason"])
        .or(&meta["finish_reason"]["type"]);
    Ok(Choice {
        index: part["index"].integer().unwrap_or(origin.slot.unwrap_or(0) as usize),
        text: message
            .any_of(&["content", "text", "response"])
            .text()
            .map(str::to_owned),
        diverted: DIVERSIONS.iter().any(|&key| has_content(&message[key])),
        finish_reason: finish_reason.text().map(str::to_owned),
        is_cumulative: !meta.is_null() && lists_all_so_far,
        output,
        prompt: lists::prompt(part, origin)?,
        output_ids: ids(part, "token_ids")?.unwrap_or_default(),
        prompt_ids: ids(part, "prompt_token_ids")?.or(ids(body, "prompt_token_ids")?),
        ..Choice::default()
    })
}

fn has_content(value: &Json) -> bool {
    value.text().is_some_and(|text| !text.is_empty()) || value.count() > 0 || !value.fields().is_empty()
}

fn ids(holder: &Json, key: &str) -> Parsed<Option<Vec<u32>>> {
    let ids = match &holder[key] {
        Json::Null => return Ok(None),
        list if list.is_list() => list.each().map(|id| token_id(&id)).collect(),
        other => Err(other.unexpected("a list")),
    };
    ids.map(Some).map_err(|cause| format!("`{key}`: {cause}"))
}
