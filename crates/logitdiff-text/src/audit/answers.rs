//! Tells whether the values of a saved body are separate replies or the events of one.

use super::frames::{Frames, Framing};
use crate::error::{Error, Result};
use crate::json::Json;
use crate::reply::{Answer, add_event, event_kind, frame_body, is_response, read_frame, settle};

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
    let mut answers = gather(frames)?;
    answers.iter_mut().for_each(settle);
    Ok(answers)
}

fn gather(frames: &Frames) -> Result<Vec<Answer>> {
    let (events, done, torn) = match frames.framing {
        Framing::Events { done, torn } => (true, done, torn),
        Framing::InARow | Framing::Array => (false, false, false),
    };
    let bodies: Vec<&Json> = frames.values.iter().map(frame_body).collect();
    if !events && !bodies.iter().any(|body| !body.any_of(&REPLY_KEYS).is_null() || is_response(body)) {
        return Err(Error::Layout(not_a_reply(bodies.first().copied())));
    }
    let read = |(number, frame)| read_frame(frame, number, events).map_err(Error::Layout);
    let answers = frames.values.iter().enumerate().map(read);
    if !events && !is_stream(&bodies) {
        return answers.collect();
    }
    let (mut answer, mut repeated) = (Answer::default(), None);
    for (event, body) in answers.zip(&bodies) {
        let mut event = event?;
        if is_response(body) && has_entries(&answer) {
            repeated = take_repeated_response(&mut event).or(repeated);
        }
        add_event(&mut answer, event);
    }
    let unfinished = answer.choices.iter().any(|choice| choice.finish_reason.is_none());
    let streamed = Answer { cut: torn || (unfinished && !done && answer.error.is_none()), streamed: true, ..answer };
    Ok([streamed].into_iter().chain(repeated).collect())
}

fn has_entries(answer: &Answer) -> bool {
    answer.choices.iter().any(|choice| choice.output.is_some())
}

/// The last event of a response's stream holds every entry again. Clients read either, so each is a reply to check.
fn take_repeated_response(event: &mut Answer) -> Option<Answer> {
    let choice = event.choices.first_mut().filter(|choice| choice.is_cumulative)?;
    let whole = choice.clone();
    (choice.text, choice.output, choice.is_cumulative) = (None, None, false);
    whole.output.is_some().then(|| Answer { choices: vec![whole], usage: event.usage, ..Answer::default() })
}

fn not_a_reply(body: Option<&Json>) -> String {
    if body.is_some_and(|body| !body.any_of(&["messages", "prompt", "body", "input_ids", "input"]).is_null()) {
        "this looks like a request, not a reply".into()
    } else {
        "this is not a server's reply, since it has no `choices`, `completion_probabilities` or `meta_info`".into()
    }
}

/// Whether values that were saved without `data:` are the chunks of one stream.
fn is_stream(bodies: &[&Json]) -> bool {
    let Some(first) = bodies.first() else { return false };
    first["object"].text().is_some_and(|kind| kind.ends_with(".chunk"))
        || event_kind(first).is_some()
        || *first.any_of(&["done", "stop"]) == Json::Bool(false)
        || bodies.get(1).is_some_and(|second| {
            let unfinished = first["choices"][0]["finish_reason"].is_null();
            unfinished && !first["id"].is_null() && first["id"] == second["id"]
        })
}
