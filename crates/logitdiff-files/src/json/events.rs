//! A saved stream of server-sent events.

use logitdiff_text::reply::{Event, EventData, EventLines, starts_as_events};

use super::scan::{Scanner, line_at};
use super::text::significant;
use crate::error::{Error, Result};
use crate::limits;
use crate::storage::Source;

pub fn matches(head: &[u8]) -> bool {
    starts_as_events(significant(head))
}

/// Hands `take` each event in turn. An error names the event's line.
pub fn for_each_event(source: &Source, mut take: impl FnMut(Event) -> Result<()>) -> Result<()> {
    let mut deliver = |data: EventData| {
        let place = data.place;
        let event = data.parse().map_err(|error| {
            Error::new(
                format!("the JSON is not valid: {}", error.cause),
                "Mend that line, or write the file again.",
            )
        });
        event
            .and_then(&mut take)
            .map_err(|error| error.at(line_at(source, place)))
    };
    let mut scanner = Scanner::new(source);
    let mut lines = EventLines::default();
    while scanner.position < source.size() {
        let start = scanner.position;
        let line = next_line(&mut scanner)?;
        if let Some(event) = lines.push(start, &String::from_utf8_lossy(significant(&line))) {
            deliver(event)?;
        }
    }
    lines.finish().map_or(Ok(()), deliver)
}

/// Reads up to a LF, a CR or both.
fn next_line(scanner: &mut Scanner) -> Result<Vec<u8>> {
    let start = scanner.position;
    let ending = scanner.seek(|bytes| memchr::memchr2(b'\n', b'\r', bytes))?;
    limits::check("bytes in one line", scanner.position - start, limits::JSON_BYTES)?;
    let line = scanner.bytes(start..scanner.position)?;
    scanner.position += 1;
    if ending == Some(b'\r') && scanner.skip_while(|_| false)? == Some(b'\n') {
        scanner.position += 1;
    }
    Ok(line)
}
