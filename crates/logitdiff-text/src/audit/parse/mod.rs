//! Reads replies and requests. The names that dialects give to things stop here and in the repair.

mod frames;
mod lists;
mod request;

use std::collections::BTreeMap;

pub use frames::Frames;
use frames::Framing;
pub use request::request;

use super::model::{Answer, Choice, List, Origin};
use crate::json::{Json, Lookup};
use crate::{Error, Result};

/// A reply has at least one of these keys.
const REPLY_KEYS: [&str; 9] = [
    "choices",
    "completion_probabilities",
    "meta_info",
    "tokens_predicted",
    "done",
    "error",
    "detail",
    "usage",
    "object",
];

pub fn answers(frames: &Frames) -> Result<Vec<Answer>> {
    let (events, done, torn) = match frames.framing {
        Framing::Events { done, torn } => (true, done, torn),
        Framing::InARow | Framing::Array => (false, false, false),
    };
    let bodies: Vec<&Json> = frames.values.iter().map(body).collect();
    if !events && !bodies.iter().any(|body| !body.any_of(&REPLY_KEYS).is_null()) {
        return Err(Error::Layout(not_a_reply(bodies.first().copied())));
    }
    let mut frames = bodies.iter().copied().enumerate();
    if !events && !is_stream(&bodies) {
        return frames.map(|frame| assemble(&mut [frame].into_iter())).collect();
    }
    let answer = assemble(&mut frames)?;
    let unfinished = answer.choices.iter().any(|choice| choice.finish_reason.is_none());
    Ok(vec![Answer { cut: torn || (unfinished && !done && answer.error.is_none()), streamed: true, ..answer }])
}

/// A line of a batch's output holds the reply under `response.body`.
fn body(frame: &Json) -> &Json {
    Some(frame.at("response").at("body")).filter(|body| !body.is_null()).unwrap_or(frame)
}

fn not_a_reply(body: Option<&Json>) -> String {
    if body.is_some_and(|body| !body.any_of(&["messages", "prompt", "body", "input_ids"]).is_null()) {
        "this looks like a request, not a reply".into()
    } else {
        "this is not a server's reply, since it has no `choices`, `completion_probabilities` or `meta_info`".into()
    }
}

/// Whether values that were saved without `data:` are the chunks of one stream.
fn is_stream(bodies: &[&Json]) -> bool {
    let Some(first) = bodies.first() else { return false };
    first.at("object").text().is_some_and(|kind| kind.ends_with(".chunk"))
        || *first.any_of(&["done", "stop"]) == Json::Bool(false)
        || bodies.get(1).is_some_and(|second| {
            let unfinished = first.at("choices").nth(0).at("finish_reason").is_null();
            unfinished && !first.at("id").is_null() && first.at("id") == second.at("id")
        })
}

fn assemble(frames: &mut dyn Iterator<Item = (usize, &Json)>) -> Result<Answer> {
    let mut answer = Answer::default();
    let mut choices = BTreeMap::<usize, Choice>::new();
    for (frame, body) in frames {
        answer.error = answer.error.or_else(|| error_message(body));
        read_usage(&mut answer, body);
        let listed = body.at("choices").items().iter().enumerate().map(|(slot, part)| (Some(slot), part));
        let bare = body.at("choices").is_null() && !body.any_of(&["content", "text", "done"]).is_null();
        for (slot, part) in listed.chain(bare.then_some((None, body))) {
            let index = part.at("index").integer().or(slot).unwrap_or(0);
            let choice = choices.entry(index).or_insert_with(|| Choice { index, ..Choice::default() });
            extend_choice(choice, part, body, Origin { frame, slot, position: 0 })?;
        }
    }
    Ok(Answer { choices: choices.into_values().collect(), ..answer })
}

fn error_message(body: &Json) -> Option<String> {
    let is_error = body.at("object").text() == Some("error");
    let error = if is_error { body } else { body.any_of(&["error", "detail"]) };
    let text = error.at("message").text().or(error.text()).map(str::to_owned);
    text.or_else(|| (!error.is_null()).then(|| String::from_utf8_lossy(&error.to_json()).into_owned()))
}

fn read_usage(answer: &mut Answer, body: &Json) {
    let counts = Some(body.any_of(&["usage", "meta_info"])).filter(|counts| !counts.is_null()).unwrap_or(body);
    let usage = &mut answer.usage;
    usage.prompt = counts.any_of(&["prompt_tokens", "tokens_evaluated"]).integer().or(usage.prompt);
    usage.completion =
        counts.any_of(&["completion_tokens", "tokens_predicted", "eval_count"]).integer().or(usage.completion);
    usage.reasoning =
        counts.at("completion_tokens_details").at("reasoning_tokens").integer().unwrap_or(usage.reasoning);
}

fn extend_choice(choice: &mut Choice, part: &Json, body: &Json, origin: Origin) -> Result<()> {
    let output = lists::output(part, origin)?;
    let meta = part.at("meta_info");
    // SGLang sends everything again in each event, unless it was started with incremental streaming.
    if !meta.is_null()
        && output.as_ref().is_none_or(|list| Some(list.rows.len()) == meta.at("completion_tokens").integer())
    {
        (choice.text, choice.output) = (None, None);
    }
    let message = Some(part.any_of(&["message", "delta"])).filter(|message| !message.is_null()).unwrap_or(part);
    if let Some(text) = message.any_of(&["content", "text", "response"]).text() {
        *choice.text.get_or_insert_default() += text;
    }
    choice.diverted |= ["reasoning_content", "reasoning", "thinking", "tool_calls", "function_call", "refusal"]
        .iter()
        .map(|key| message.at(key))
        .any(|value| {
            value.text().is_some_and(|text| !text.is_empty()) || value.items().len() + value.fields().len() > 0
        });
    let reason = part.any_of(&["finish_reason", "stop_type", "done_reason"]).text();
    if let Some(reason) = reason.or(meta.at("finish_reason").at("type").text()) {
        choice.finish_reason = Some(reason.into());
    }
    choice.output_ids.extend(part.at("token_ids").integers::<u32>().unwrap_or_default());
    choice.prompt_ids =
        choice.prompt_ids.take().or_else(|| [part, body].iter().find_map(|at| at.at("prompt_token_ids").integers()));
    // A chat reply holds the prompt's list once, outside its choices.
    let shared =
        || if origin.slot == Some(0) { lists::prompt(body, Origin { slot: None, ..origin }) } else { Ok(None) };
    if choice.prompt.is_none() {
        choice.prompt = lists::prompt(part, origin)?.map_or_else(shared, |list| Ok(Some(list)))?;
    }
    append(&mut choice.output, output);
    Ok(())
}

fn append(whole: &mut Option<List>, more: Option<List>) {
    match (whole, more) {
        (Some(whole), Some(more)) => {
            let earlier = whole.rows.len();
            whole.uneven = whole.uneven.take().or(more.uneven.map(|mut uneven| {
                uneven.tokens += earlier;
                uneven.length += earlier;
                uneven
            }));
            whole.rows.extend(more.rows);
        }
        (whole @ None, more) => *whole = more,
        (Some(_), None) => {}
    }
}
