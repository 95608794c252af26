//! Cuts a saved body into its JSON values: one, a list, one a line, or server-sent events.

use jiter::{Jiter, JsonValue, PartialMode};

use crate::json::{self, Json, Lookup};
use crate::{Error, Result};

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
        let text = json::decode(body)?.replace("\r\n", "\n").replace('\r', "\n");
        let text = without_http_headers(&text);
        if ["data:", "event:", "id:", "retry:", "error:", ":"].iter().any(|field| text.trim_start().starts_with(field))
        {
            return events(text);
        }
        let values = in_a_row(text)?;
        Ok(match &values[..] {
            [list @ Json::Array(_)] => Self { values: list.items().to_vec(), framing: Framing::Array },
            _ => Self { values, framing: Framing::InARow },
        })
    }

    pub fn to_bytes(&self) -> Vec<u8> {
        let each = |before: &[u8], after: &[u8]| -> Vec<u8> {
            self.values.iter().flat_map(|value| [before, &value.to_json(), after].concat()).collect()
        };
        match self.framing {
            Framing::InARow => each(b"", b"\n"),
            Framing::Array => [&Json::Array(self.values.clone().into()).to_json()[..], b"\n"].concat(),
            Framing::Events { done, .. } => {
                [&each(b"data: ", b"\n\n")[..], if done { b"data: [DONE]\n\n" } else { b"" }].concat()
            }
        }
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
    let (mut values, mut start) = (Vec::new(), 0);
    while !text[start..].trim_start().is_empty() {
        let mut parser = Jiter::new(&text.as_bytes()[start..]).with_allow_inf_nan();
        values.push(parser.next_value_owned().map_err(|error| {
            let place = jiter::LinePosition::find(text.as_bytes(), start + error.index);
            let cause = error.error_type.to_string();
            Error::Syntax(if cause.starts_with("EOF") {
                format!("the JSON stops in the middle, at {place}, as a cut-off download does")
            } else {
                format!("this is not valid JSON: {cause} at {place}")
            })
        })?);
        start += parser.current_index();
    }
    Ok(values)
}

fn events(text: &str) -> Result<Frames> {
    let (mut values, mut done, mut torn) = (Vec::new(), false, false);
    let mut events = event_data(text).into_iter().peekable();
    while let Some((line, data)) = events.next() {
        if data == "[DONE]" {
            done = true;
            continue;
        }
        match JsonValue::parse_owned(data.as_bytes(), true, PartialMode::Off) {
            Ok(value) => values.push(value),
            Err(_) if events.peek().is_none() && "[DONE]".starts_with(&data) => {}
            Err(error) if events.peek().is_none() && error.error_type.to_string().starts_with("EOF") => torn = true,
            Err(error) => {
                return Err(Error::Syntax(format!("line {line}: the event is not valid JSON: {}", error.error_type)));
            }
        }
    }
    Ok(Frames { values, framing: Framing::Events { done, torn } })
}

/// The data of each event, with the number of its first line.
fn event_data(text: &str) -> Vec<(usize, String)> {
    let mut events: Vec<(usize, String)> = Vec::new();
    let mut open = false;
    for (number, line) in (1..).zip(text.lines()) {
        match (line.trim_start().split_once(':'), events.last_mut()) {
            // People save streams without the blank line between events, so one that starts afresh is a new one.
            (Some(("data", more)), Some((_, data))) if open && !starts_event(more) => *data += more.trim_end(),
            (Some(("data", data)), _) if !data.trim().is_empty() => events.push((number, data.trim().into())),
            (Some(("error", error)), _) => events.push((number, format!("{{\"error\":{error}}}"))),
            _ => {
                open &= !line.trim().is_empty();
                continue;
            }
        }
        open = true;
    }
    events
}

fn starts_event(data: &str) -> bool {
    let data = data.strip_prefix(' ').unwrap_or(data);
    data.starts_with('{') || data.starts_with("[D")
}
