//! From text to a tree.

use std::sync::{Arc, OnceLock};

use jiter::{Jiter, JiterError, LinePosition, Peek};

use super::tree::{Json, LongList};

/// The most levels of lists and objects. Parsing takes stack for each.
pub const NESTING: u64 = 64;
/// A list stays text once its tree would stand for more bytes than this.
const LONG_LIST_BYTES: usize = 1 << 16;

/// What is wrong with some JSON, and at which byte of it.
pub struct SyntaxError {
    pub index: usize,
    pub cause: String,
}

impl SyntaxError {
    /// Whether the text is sound as far as it goes, and only ends too soon.
    pub fn is_cut_off(&self) -> bool {
        self.cause.starts_with("EOF")
    }

    /// Its line and column in `text`.
    pub fn place(&self, text: &str) -> String {
        LinePosition::find(text.as_bytes(), self.index).to_string()
    }
}

impl From<JiterError> for SyntaxError {
    fn from(error: JiterError) -> Self {
        Self {
            index: error.index,
            cause: error.error_type.to_string(),
        }
    }
}

impl Json {
    /// Parses text that is one value and no more.
    pub fn parse(text: &str) -> Result<Self, SyntaxError> {
        Parser::new(text, 0, None).only_value()
    }

    /// Like [`Self::parse`], but long lists are only checked, and stay in `text` until they are walked.
    pub fn parse_sparingly(text: String) -> Result<Self, SyntaxError> {
        let text = Arc::new(text);
        Parser::new(&text, 0, Some(&text)).only_value()
    }

    /// Parses the first value from byte `start` on, sparingly, and returns it with the byte at which it ends.
    pub fn parse_first(text: &Arc<String>, start: usize) -> Result<(Self, usize), SyntaxError> {
        let mut parser = Parser::new(text, start, Some(text));
        let value = parser.next_value().map_err(|error| SyntaxError {
            index: start + error.index,
            ..error
        })?;
        Ok((value, parser.position()))
    }
}

struct Parser<'a> {
    jiter: Jiter<'a>,
    /// Where in the whole text it started.
    start: usize,
    /// The whole text, if long lists may refer to it.
    shared: Option<&'a Arc<String>>,
    /// How many of the bytes so far lie in long lists.
    spared: usize,
}

impl<'a> Parser<'a> {
    fn new(text: &'a str, start: usize, shared: Option<&'a Arc<String>>) -> Self {
        Self {
            jiter: Jiter::new(&text.as_bytes()[start..]).with_allow_inf_nan(),
            start,
            shared,
            spared: 0,
        }
    }

    fn position(&self) -> usize {
        self.start + self.jiter.current_index()
    }

    fn only_value(mut self) -> Result<Json, SyntaxError> {
        let value = self.next_value()?;
        self.jiter.finish()?;
        Ok(value)
    }

    fn next_value(&mut self) -> Result<Json, SyntaxError> {
        let first = self.jiter.peek()?;
        self.value(first, 0)
    }

    fn value(&mut self, peek: Peek, depth: u64) -> Result<Json, SyntaxError> {
        self.check_depth(depth)?;
        let index = self.jiter.current_index();
        Ok(match peek {
            Peek::Null => self.jiter.known_null().map(|()| Json::Null)?,
            Peek::True | Peek::False => Json::Bool(self.jiter.known_bool(peek)?),
            Peek::String => Json::Text(self.jiter.known_str()?.to_owned()),
            Peek::Array => self.list(depth)?,
            Peek::Object => {
                let mut fields = Vec::new();
                let mut next = self.jiter.known_object()?.map(str::to_owned);
                while let Some(key) = next {
                    let peek = self.jiter.peek()?;
                    fields.push((key, self.value(peek, depth + 1)?));
                    next = self.jiter.next_key()?.map(str::to_owned);
                }
                Json::Map(fields)
            }
            _ => {
                let number = self.jiter.known_float(peek)?;
                // A whole number keeps all of its digits, so that it is written back as it came.
                let digits = str::from_utf8(self.jiter.slice_to_current(index)).ok();
                digits
                    .and_then(|digits| digits.parse().ok())
                    .map_or(Json::Float(number), Json::Int)
            }
        })
    }

    fn list(&mut self, depth: u64) -> Result<Json, SyntaxError> {
        let (start, spared_before) = (self.position(), self.spared);
        let mut items = Vec::new();
        let mut next = self.jiter.known_array()?;
        while let Some(peek) = next {
            let in_tree = self.position() - start - (self.spared - spared_before);
            if let Some(text) = self.shared.filter(|_| in_tree > LONG_LIST_BYTES) {
                let length = items.len() + self.check_items(next, depth)?;
                let span = start..self.position();
                self.spared = spared_before + span.len();
                let list = LongList {
                    text: Arc::clone(text),
                    span,
                    length,
                    parsed: OnceLock::new(),
                };
                return Ok(Json::LongList(Box::new(list)));
            }
            items.push(self.value(peek, depth + 1)?);
            next = self.jiter.array_step()?;
        }
        Ok(Json::List(items))
    }

    /// Passes over the rest of a list, and returns how many items that was.
    fn check_items(&mut self, mut next: Option<Peek>, depth: u64) -> Result<usize, SyntaxError> {
        let mut count = 0;
        while let Some(peek) = next {
            self.check_value(peek, depth + 1)?;
            count += 1;
            next = self.jiter.array_step()?;
        }
        Ok(count)
    }

    /// Fails wherever [`Self::value`] would, and builds nothing.
    fn check_value(&mut self, peek: Peek, depth: u64) -> Result<(), SyntaxError> {
        self.check_depth(depth)?;
        match peek {
            Peek::String => self.jiter.known_str().map(drop)?,
            Peek::Array => {
                let first = self.jiter.known_array()?;
                self.check_items(first, depth)?;
            }
            Peek::Object => {
                let mut has_field = self.jiter.known_object()?.is_some();
                while has_field {
                    let peek = self.jiter.peek()?;
                    self.check_value(peek, depth + 1)?;
                    has_field = self.jiter.next_key()?.is_some();
                }
            }
            _ => drop(self.value(peek, depth)?),
        }
        Ok(())
    }

    fn check_depth(&self, depth: u64) -> Result<(), SyntaxError> {
        if depth <= NESTING {
            return Ok(());
        }
        let cause = format!("it is nested deeper than the recursion limit of {NESTING}");
        Err(SyntaxError {
            index: self.jiter.current_index(),
            cause,
        })
    }
}

/// Parses the items of a long list one at a time.
pub struct LongItems<'a> {
    parser: Parser<'a>,
    next: Option<Peek>,
}

const CHECKED: &str = "the list was checked when it was first parsed";

impl<'a> LongItems<'a> {
    pub(super) fn new(list: &'a LongList) -> Self {
        let mut parser = Parser::new(&list.text, list.span.start, Some(&list.text));
        Self {
            next: parser.jiter.next_array().expect(CHECKED),
            parser,
        }
    }
}

impl Iterator for LongItems<'_> {
    type Item = Json;

    fn next(&mut self) -> Option<Json> {
        let item = self.parser.value(self.next?, 0).ok().expect(CHECKED);
        self.next = self.parser.jiter.array_step().expect(CHECKED);
        Some(item)
    }
}
