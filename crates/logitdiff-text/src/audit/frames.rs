//! Cuts a saved body into its JSON values: one, a list, one a line, or server-sent events.

use std::sync::Arc;

use crate::encoding::decode;
use crate::error::{Error, Result};
use crate::json::{Json, SyntaxError};
use crate::reply::{Event, EventData, EventLines, starts_as_events};

/// A body as text. Its values are parsed one at a time, since all of them together take many times the memory.
#[derive(Debug, Clone)]
pub struct Frames {
    text: Arc<String>,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Framing {
    InARow,
    Array,
    Events { done: bool, torn: bool },
}

type Take<'a> = &'a mut dyn FnMut(&Json) -> Result<()>;

impl Frames {
    pub fn new(body: &[u8]) -> Result<Self> {
        let mut text = decode(body)?.into_owned();
        if text.contains('\r') {
            text = text.replace("\r\n", "\n");
            text = text.replace('\r', "\n");
        }
        text.drain(..text.len() - without_http_headers(&text).len());
        Ok(Self { text: Arc::new(text) })
    }

    pub fn are_events(&self) -> bool {
        starts_as_events(self.text.trim_start().as_bytes())
    }

    /// Hands `take` each value in turn, and says how they were framed.
    pub fn for_each(&self, take: Take) -> Result<Framing> {
        if self.are_events() {
            self.events(take)
        } else {
            self.in_a_row(take)
        }
    }

    fn in_a_row(&self, take: Take) -> Result<Framing> {
        let is_last = |end: usize| self.text[end..].trim_start().is_empty();
        let mut start = 0;
        while !is_last(start) {
            let (value, end) = Json::parse_first(&self.text, start).map_err(|error| self.invalid(&error))?;
            if start == 0 && is_last(end) && value.is_list() {
                value.each().try_for_each(|item| take(&item))?;
                return Ok(Framing::Array);
            }
            take(&value)?;
            start = end;
        }
        Ok(Framing::InARow)
    }

    fn invalid(&self, error: &SyntaxError) -> Error {
        let place = error.place(&self.text);
        Error::Syntax(if error.is_cut_off() {
            format!("the JSON stops in the middle, at {place}, as a cut-off download does")
        } else {
            format!("this is not valid JSON: {} at {place}", error.cause)
        })
    }

    fn events(&self, take: Take) -> Result<Framing> {
        let (mut done, mut torn) = (false, false);
        let mut deliver = |event: EventData| {
            let line = event.place;
            match event.parse() {
                Ok(Event::Value(value)) => take(&value)?,
                Ok(Event::Done) => done = true,
                Ok(Event::Torn) => torn = true,
                Ok(Event::Nothing) => {}
                Err(error) => {
                    return Err(Error::Syntax(format!(
                        "line {line}: the event is not valid JSON: {}",
                        error.cause
                    )));
                }
            }
            Ok(())
        };
        let mut lines = EventLines::default();
        for (number, line) in (1..).zip(self.text.lines()) {
            lines.push(number, line).map_or(Ok(()), &mut deliver)?;
        }
        lines.finish().map_or(Ok(()), deliver)?;
        Ok(Framing::Events { done, torn })
    }
}

impl Framing {
    pub fn write(self, values: Vec<Json>) -> Vec<u8> {
        let text: String = match self {
            Self::InARow => values.iter().map(|value| format!("{value}\n")).collect(),
            Self::Array => format!("{}\n", Json::List(values)),
            Self::Events { done, .. } => {
                let data = values
                    .iter()
                    .map(Json::to_string)
                    .chain(done.then(|| "[DONE]".to_owned()));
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
