//! Cuts a saved body into its JSON values: one, a list, one a line, or server-sent events.

use crate::encoding::decode;
use crate::error::{Error, Result};
use crate::json::{Json, SyntaxError};
use crate::reply::{Event, EventLines, starts_as_events};

#[derive(Debug, Clone)]
pub struct Frames {
    pub values: Vec<Json>,
    pub framing: Framing,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Framing {
    InARow,
    Array,
    Events { done: bool, torn: bool },
}

impl Frames {
    pub fn split(body: &[u8]) -> Result<Self> {
        let text = decode(body)?.replace("\r\n", "\n").replace('\r', "\n");
        let text = without_http_headers(&text);
        if starts_as_events(text.trim_start().as_bytes()) {
            return events(text);
        }
        let values = in_a_row(text)?;
        Ok(match &values[..] {
            [list @ Json::List(_)] => Self { values: list.items().to_vec(), framing: Framing::Array },
            _ => Self { values, framing: Framing::InARow },
        })
    }

    pub fn to_bytes(&self) -> Vec<u8> {
        let text: String = match self.framing {
            Framing::InARow => self.values.iter().map(|value| format!("{value}\n")).collect(),
            Framing::Array => format!("{}\n", Json::List(self.values.clone())),
            Framing::Events { done, .. } => {
                let data = self.values.iter().map(Json::to_string).chain(done.then(|| "[DONE]".to_owned()));
                data.map(|data| format!("data: {data}\n\n")).collect()
            }
        };
        text.into_bytes()
    }
}

/// `curl -i` saves them in front of the body.
fn without_http_headers(mut text: &str) -> &str {
    while text.starts_with("HTTP/")
        && let Some((_, body)) = text.split_once("\n\n")
    {
        text = body;
    }
    text
}

fn in_a_row(text: &str) -> Result<Vec<Json>> {
    let mut values = Vec::new();
    let mut start = 0;
    while !text[start..].trim_start().is_empty() {
        let (value, length) = Json::parse_first(&text[start..]).map_err(|error| {
            let error = SyntaxError { index: start + error.index, ..error };
            Error::Syntax(if error.is_cut_off() {
                format!("the JSON stops in the middle, at {}, as a cut-off download does", error.place(text))
            } else {
                format!("this is not valid JSON: {} at {}", error.cause, error.place(text))
            })
        })?;
        values.push(value);
        start += length;
    }
    Ok(values)
}

fn events(text: &str) -> Result<Frames> {
    let mut lines = EventLines::default();
    let mut events: Vec<_> = (1..).zip(text.lines()).filter_map(|(number, line)| lines.push(number, line)).collect();
    events.extend(lines.finish());

    let (mut values, mut done, mut torn) = (Vec::new(), false, false);
    for event in events {
        match event.parse() {
            Ok(Event::Value(value)) => values.push(value),
            Ok(Event::Done) => done = true,
            Ok(Event::Torn) => torn = true,
            Ok(Event::Nothing) => {}
            Err(error) => {
                return Err(Error::Syntax(format!(
                    "line {}: the event is not valid JSON: {}",
                    event.place, error.cause
                )));
            }
        }
    }
    Ok(Frames { values, framing: Framing::Events { done, torn } })
}
