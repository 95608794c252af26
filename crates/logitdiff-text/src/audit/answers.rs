//! Tells whether the values of a saved body are separate replies or the events of one.

use super::frames::{Frames, Framing};
use crate::error::{Error, Result};
use crate::json::Json;
use crate::reply::{
    Answer, Choice, Parsed, add_event, event_kind, frame_body, is_gemini, is_response, read_frame, settle,
};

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

/// What the values so far have shown.
#[derive(Default)]
struct Gathered {
    frames: u32,
    /// The replies, or for a stream the one that its events add up to.
    answers: Vec<Answer>,
    is_stream: bool,
    /// The id of the first value, if it is unfinished and so may be the first chunk of a stream.
    unfinished_id: Option<Json>,
    has_reply: bool,
    starts_with_request: bool,
    /// The whole response with which a stream of the Responses API ends.
    repeated: Option<Answer>,
}

pub fn answers(frames: &Frames) -> Result<Vec<Answer>> {
    let are_events = frames.are_events();
    let mut gathered = Gathered {
        is_stream: are_events,
        has_reply: are_events,
        ..Gathered::default()
    };
    let mut unreadable = None;
    let framing = frames.for_each(&mut |frame| {
        // A later value may still show that the file is cut off, or no reply at all, which says more.
        unreadable = unreadable.take().or(gathered.add(frame, are_events).err());
        Ok(())
    })?;
    if !gathered.has_reply {
        return Err(Error::Layout(not_a_reply(gathered.starts_with_request).into()));
    }
    if let Some(cause) = unreadable {
        return Err(Error::Layout(cause));
    }
    let mut answers = gathered.finish(framing);
    answers.iter_mut().for_each(settle);
    Ok(answers)
}

impl Gathered {
    fn add(&mut self, frame: &Json, is_event: bool) -> Parsed<()> {
        let (body, number) = (frame_body(frame), self.frames);
        self.frames += 1;
        self.has_reply |= !body.any_of(&REPLY_KEYS).is_null() || is_response(body) || is_gemini(body);
        // Chunks may be saved without `data:`, and then the first two give them away.
        if number == 0 {
            self.starts_with_request = !body
                .any_of(&["messages", "prompt", "body", "input_ids", "input"])
                .is_null();
            self.is_stream |= is_chunk(body);
            let is_unfinished = !body["id"].is_null() && body["choices"].first()["finish_reason"].is_null();
            self.unfinished_id = is_unfinished.then(|| body["id"].clone());
        } else if number == 1 {
            self.is_stream |= self.unfinished_id.as_ref() == Some(&body["id"]);
        }
        let mut next = read_frame(frame, number, is_event)?;
        match self.answers.first_mut().filter(|_| self.is_stream) {
            Some(answer) => {
                if is_response(body) && has_deltas(answer) {
                    self.repeated = take_repeated_response(&mut next, answer).or(self.repeated.take());
                }
                add_event(answer, next);
            }
            None => self.answers.push(next),
        }
        Ok(())
    }

    fn finish(mut self, framing: Framing) -> Vec<Answer> {
        if !self.is_stream {
            return self.answers;
        }
        let (done, torn) = match framing {
            Framing::Events { done, torn } => (done, torn),
            Framing::InARow | Framing::Array => (false, false),
        };
        let answer = self.answers.pop().unwrap_or_default();
        let unfinished = answer.choices.iter().any(|choice| choice.finish_reason.is_none());
        let cut = torn || (unfinished && !done && answer.error.is_none());
        [Answer {
            cut,
            streamed: true,
            ..answer
        }]
        .into_iter()
        .chain(self.repeated)
        .collect()
    }
}

fn has_deltas(answer: &Answer) -> bool {
    answer.choices.iter().any(|choice| choice.text.is_some())
}

/// The last event of a response's stream holds every entry again. Clients read either, so each is a reply to check.
fn take_repeated_response(event: &mut Answer, deltas: &Answer) -> Option<Answer> {
    let choice = event.choices.first_mut().filter(|choice| choice.is_cumulative)?;
    let streamed = deltas.choices.first()?.output.iter().flat_map(|list| &list.rows);
    let whole = Choice {
        streamed_logprobs: Some(streamed.map(|row| row.own.logprob).collect()),
        text: choice.text.take(),
        output: choice.output.take(),
        ..choice.clone()
    };
    choice.is_cumulative = false;
    whole.output.is_some().then(|| Answer {
        choices: vec![whole],
        usage: event.usage,
        ..Answer::default()
    })
}

fn not_a_reply(is_request: bool) -> &'static str {
    if is_request {
        "this looks like a request, not a reply"
    } else {
        "this is not a server's reply, since it has no `choices`, `candidates`, `completion_probabilities` or `meta_info`"
    }
}

fn is_chunk(body: &Json) -> bool {
    body["object"].text().is_some_and(|kind| kind.ends_with(".chunk"))
        || event_kind(body).is_some()
        || (is_gemini(body)
            && body["candidates"]
                .first()
                .any_of(&["finishReason", "finish_reason"])
                .is_null())
        || *body.any_of(&["done", "stop"]) == Json::Bool(false)
}
