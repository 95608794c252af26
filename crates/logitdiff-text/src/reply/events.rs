//! Server-sent events, read a line at a time so that a stream of any length takes the memory of one event.

use crate::json::{Json, SyntaxError};

const LAST_EVENT: &str = "[DONE]";

/// Whether `text`, without white space before it, starts like a stream of events.
pub fn starts_as_events(text: &[u8]) -> bool {
    ["data:", "event:", "id:", "retry:", "error:", ":"]
        .iter()
        .any(|field| text.starts_with(field.as_bytes()))
}

/// Gathers lines into events.
#[derive(Default)]
pub struct EventLines {
    unfinished: Option<EventData>,
    /// Whether a further `data:` line may continue it, which a blank line rules out.
    is_open: bool,
}

/// The text of one event.
pub struct EventData {
    /// The caller's name for the place of its first line.
    pub place: u64,
    text: String,
    is_last: bool,
}

pub enum Event {
    Value(Json),
    /// The stream says that it is over.
    Done,
    /// The stream stops in the middle of a value.
    Torn,
    /// The stream stops in the middle of saying that it is over, so no value is lost.
    Nothing,
}

impl EventLines {
    /// Adds a line, and returns the event before it if the line starts another.
    pub fn push(&mut self, place: u64, line: &str) -> Option<EventData> {
        let text = match (line.trim_start().split_once(':'), &mut self.unfinished) {
            // People save streams without the blank line between events, so one that starts afresh is a new one.
            (Some(("data", more)), Some(event)) if self.is_open && !starts_afresh(more) => {
                event.text += more.trim_end();
                return None;
            }
            (Some(("data", data)), _) if !data.trim().is_empty() => data.trim().to_owned(),
            (Some(("error", error)), _) => format!("{{\"error\":{error}}}"),
            _ => {
                self.is_open &= !line.trim().is_empty();
                return None;
            }
        };
        self.is_open = true;
        self.unfinished.replace(EventData {
            place,
            text,
            is_last: false,
        })
    }

    /// The last event.
    pub fn finish(self) -> Option<EventData> {
        self.unfinished.map(|event| EventData { is_last: true, ..event })
    }
}

fn starts_afresh(data: &str) -> bool {
    let data = data.strip_prefix(' ').unwrap_or(data);
    data.starts_with('{') || data.starts_with("[D")
}

impl EventData {
    pub fn parse(self) -> Result<Event, SyntaxError> {
        if self.text == LAST_EVENT {
            return Ok(Event::Done);
        }
        let is_cut_end = self.is_last && LAST_EVENT.starts_with(&self.text);
        match Json::parse_sparingly(self.text) {
            Ok(value) => Ok(Event::Value(value)),
            Err(_) if is_cut_end => Ok(Event::Nothing),
            Err(error) if self.is_last && error.is_cut_off() => Ok(Event::Torn),
            Err(error) => Err(error),
        }
    }
}
