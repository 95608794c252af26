//! Finds where JSON values start and end without parsing them, through a small window on a file of any size.

use std::ops::Range;

use logitdiff_text::json::{Json, SyntaxError};

use crate::error::{Error, Result};
use crate::limits;
use crate::storage::{Source, cut_short};

const WINDOW_BYTES: u64 = 256 * 1024;

pub struct Scanner<'a> {
    pub source: &'a Source,
    window: Vec<u8>,
    window_start: u64,
    pub position: u64,
}

impl<'a> Scanner<'a> {
    pub fn new(source: &'a Source) -> Self {
        Self {
            source,
            window: Vec::new(),
            window_start: 0,
            position: 0,
        }
    }

    /// Some bytes from the position on; none at the end of the file.
    fn ahead(&mut self) -> Result<&[u8]> {
        if !(self.window_start..self.window_start + self.window.len() as u64).contains(&self.position) {
            self.window.resize(
                self.source.size().saturating_sub(self.position).min(WINDOW_BYTES) as usize,
                0,
            );
            self.window_start = self.position;
            if !self.window.is_empty() {
                self.source.read_at(self.position, &mut self.window)?;
            }
        }
        Ok(&self.window[(self.position - self.window_start) as usize..])
    }

    /// Moves to the first byte that `search` finds and returns it, or else to the end of the file.
    pub fn seek(&mut self, search: impl Fn(&[u8]) -> Option<usize>) -> Result<Option<u8>> {
        loop {
            let ahead = self.ahead()?;
            let found = search(ahead).map(|at| (at, ahead[at]));
            let length = ahead.len();
            self.position += found.map_or(length, |(at, _)| at) as u64;
            if found.is_some() || length == 0 {
                return Ok(found.map(|(_, byte)| byte));
            }
        }
    }

    pub fn skip_while(&mut self, skip: impl Fn(u8) -> bool) -> Result<Option<u8>> {
        self.seek(|bytes| bytes.iter().position(|&byte| !skip(byte)))
    }

    /// The next byte that is not white space, inside a value.
    pub fn peek(&mut self) -> Result<u8> {
        self.skip_while(|byte| byte.is_ascii_whitespace())?
            .ok_or_else(|| self.ends_early())
    }

    pub fn expect(&mut self, wanted: u8) -> Result<()> {
        let found = self.peek()?;
        if found != wanted {
            return Err(self.invalid(format!(
                "expected `{}`, found `{}`",
                char::from(wanted),
                found.escape_ascii()
            )));
        }
        self.position += 1;
        Ok(())
    }

    /// Calls `item` at the start of each item of a list, or of each key of an object.
    pub fn items(&mut self, [open, close]: [u8; 2], mut item: impl FnMut(&mut Self) -> Result<()>) -> Result<()> {
        self.expect(open)?;
        while self.peek()? != close {
            item(self)?;
            if self.peek()? != close {
                self.expect(b',')?;
            }
        }
        self.expect(close)
    }

    /// Reads a key and its colon. Escapes stay as written, as no key that matters has one.
    pub fn key(&mut self) -> Result<String> {
        self.expect(b'"')?;
        let start = self.position;
        self.skip_rest_of_string()?;
        let key = String::from_utf8_lossy(&self.bytes(start..self.position - 1)?).into_owned();
        self.expect(b':')?;
        Ok(key)
    }

    pub fn skip_value(&mut self) -> Result<Range<u64>> {
        let first = self.peek()?;
        let start = self.position;
        self.position += 1;
        match first {
            b'"' => self.skip_rest_of_string()?,
            b'[' => self.skip_rest_of_container(b'[', b']')?,
            b'{' => self.skip_rest_of_container(b'{', b'}')?,
            _ => drop(self.skip_while(|byte| !b",]} \t\r\n".contains(&byte))?),
        }
        Ok(start..self.position)
    }

    fn take_next_of(&mut self, [first, second, third]: [u8; 3]) -> Result<u8> {
        let found = self
            .seek(|bytes| memchr::memchr3(first, second, third, bytes))?
            .ok_or_else(|| self.ends_early())?;
        self.position += 1;
        Ok(found)
    }

    fn skip_rest_of_string(&mut self) -> Result<()> {
        loop {
            match self.take_next_of(*b"\"\\\n")? {
                b'"' => return Ok(()),
                b'\\' => self.position += 1,
                _ => return Err(invalid(self.source, self.position - 1, "the line ends inside a string")),
            }
        }
    }

    fn skip_rest_of_container(&mut self, open: u8, close: u8) -> Result<()> {
        let mut depth = 1;
        while depth > 0 {
            match self.take_next_of([open, close, b'"'])? {
                b'"' => self.skip_rest_of_string()?,
                found if found == open => depth += 1,
                _ => depth -= 1,
            }
            limits::check("levels of nesting", depth, limits::NESTING).map_err(|error| self.here(error))?;
        }
        Ok(())
    }

    pub fn bytes(&self, span: Range<u64>) -> Result<Vec<u8>> {
        limits::check("bytes in one JSON value", span.end - span.start, limits::JSON_BYTES)?;
        let within = |offset: u64| usize::try_from(offset.checked_sub(self.window_start)?).ok();
        match within(span.start)
            .zip(within(span.end))
            .and_then(|(start, end)| self.window.get(start..end))
        {
            Some(bytes) => Ok(bytes.to_vec()),
            None => self.source.bytes(span.start, span.end - span.start),
        }
    }

    /// Bytes that are not UTF-8 become U+FFFD, so that a prompt saved in another encoding spoils only itself.
    pub fn parse(&self, span: Range<u64>) -> Result<Json> {
        let start = span.start;
        let text = String::from_utf8(self.bytes(span)?);
        Json::parse_sparingly(text.unwrap_or_else(|error| String::from_utf8_lossy(error.as_bytes()).into_owned()))
            .map_err(|SyntaxError { index, cause }| invalid(self.source, start + index as u64, cause))
    }

    pub fn invalid(&self, cause: impl std::fmt::Display) -> Error {
        invalid(self.source, self.position, cause)
    }

    pub fn here(&self, error: Error) -> Error {
        error.at(line_at(self.source, self.position))
    }

    fn ends_early(&self) -> Error {
        cut_short("it ends in the middle of a JSON value")
            .at(line_at(self.source, self.source.size().saturating_sub(1)))
    }
}

pub fn invalid(source: &Source, offset: u64, cause: impl std::fmt::Display) -> Error {
    let (line, column) = line_and_column(source, offset);
    Error::new(
        format!("the JSON is not valid: {cause}"),
        "Mend that line, or write the file again.",
    )
    .at(format!("line {line}, column {column}"))
}

/// Names the line that holds `offset`. Lines are only counted for a message, which keeps that out of the scan.
pub fn line_at(source: &Source, offset: u64) -> String {
    format!("line {}", line_and_column(source, offset).0)
}

fn line_and_column(source: &Source, offset: u64) -> (u64, u64) {
    let mut scanner = Scanner::new(source);
    let (mut line, mut line_start) = (1, 0);
    while matches!(scanner.seek(|bytes| memchr::memchr(b'\n', bytes)), Ok(Some(_))) && scanner.position < offset {
        scanner.position += 1;
        (line, line_start) = (line + 1, scanner.position);
    }
    (line, offset - line_start + 1)
}
