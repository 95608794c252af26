//! Tells whether the values of a saved body are separate replies or the events of one.

use super::frames::{Frames, Framing};
use crate::error::{Error, Result};
use crate::json::Json;
use crate::reply::{Answer, add_event, frame_body, read_frame};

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
    let bodies: Vec<&Json> = frames.values.iter().map(frame_body).collect();
    if !events && !bodies.iter().any(|body| !body.any_of(&REPLY_KEYS).is_null()) {
        return Err(Error::Layout(not_a_reply(bodies.first().copied())));
    }
    let read = |(number, frame)| read_frame(frame, number, events).map_err(Error::Layout);
    let answers = frames.values.iter().enumerate().map(read);
    if !events && !is_stream(&bodies) {
        return answers.collect();
    }
    let mut answer = Answer::default();
    for event in answers {
        add_event(&mut answer, event?);
    }
    let unfinished = answer.choices.iter().any(|choice| choice.finish_reason.is_none());
    Ok(vec![Answer { cut: torn || (unfinished && !done && answer.error.is_none()), streamed: true, ..answer }])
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
    first["object"].text().is_some_and(|kind| kind.ends_with(".chunk"))
        || *first.any_of(&["done", "stop"]) == Json::Bool(false)
        || bodies.get(1).is_some_and(|second| {
            let unfinished = first["choices"][0]["finish_reason"].is_null();
            unfinished && !first["id"].is_null() && first["id"] == second["id"]
        })
}
