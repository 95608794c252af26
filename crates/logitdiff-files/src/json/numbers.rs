//! Nested lists of numbers as a tensor. Opening only notes where each row lies; the thread that needs a row parses it.

use std::cell::RefCell;
use std::io;
use std::ops::Range;
use std::sync::Arc;

use jiter::{Jiter, Peek};
use logitdiff_text::json::SyntaxError;

use super::scan::{Scanner, invalid, line_at};
use crate::error::{Error, Result};
use crate::limits;
use crate::storage::{Source, Storage};
use crate::tensor::{Dtype, Element, Tensor};

thread_local! {
    /// The text of the row being parsed, kept so that reading allocates nothing.
    static ROW_TEXT: RefCell<Vec<u8>> = const { RefCell::new(Vec::new()) };
}

/// Presents rows of text as packed floats. It serves whole rows only, which is all that a tensor asks for.
struct TextRows {
    text: Source,
    rows: Vec<Range<u64>>,
    width: usize,
    element: Element,
}

/// How many lists open at the position, and the first byte inside them. The position stays where it is.
pub fn opening(scanner: &mut Scanner) -> Result<(usize, u8)> {
    let start = scanner.position;
    let mut depth = 0;
    while scanner.peek()? == b'[' {
        scanner.position += 1;
        depth += 1;
        limits::check("levels of nesting", depth, limits::NESTING).map_err(|error| scanner.here(error))?;
    }
    let first = scanner.peek()?;
    scanner.position = start;
    Ok((depth as usize, first))
}

/// Passes over `depth` nested lists of numbers. `dtype` is f32 or f64.
pub fn tensor(scanner: &mut Scanner, depth: usize, dtype: Dtype) -> Result<Tensor> {
    let (mut lengths, mut rows) = (vec![None; depth - 1], Vec::new());
    index_rows(scanner, &mut lengths, &mut rows)?;
    let width = match rows.first() {
        Some(row) => count_items(&scanner.bytes(row.clone())?),
        None => 0,
    };
    // A number and its comma take two bytes, so a file cannot claim more values than it has bytes.
    if let Some(short) = rows.iter().find(|row| row.end - row.start < 2 * width as u64) {
        return Err(uneven("a row is shorter than the first").at(line_at(scanner.source, short.start)));
    }
    let shape: Vec<usize> = lengths
        .into_iter()
        .map(Option::unwrap_or_default)
        .chain([width])
        .collect();
    let element = Element::Float(dtype);
    let storage = TextRows {
        text: scanner.source.clone(),
        rows,
        width,
        element,
    };
    Tensor::from_storage(&scanner.source.name, Arc::new(storage), element, &shape)
}

fn index_rows(scanner: &mut Scanner, lengths: &mut [Option<usize>], rows: &mut Vec<Range<u64>>) -> Result<()> {
    let Some((length, inner)) = lengths.split_first_mut() else {
        if scanner.peek()? != b'[' {
            return Err(scanner.invalid("expected a list of numbers"));
        }
        let row = scanner.skip_value()?;
        limits::check("bytes in one row", row.end - row.start, limits::JSON_BYTES)?;
        rows.push(row);
        return Ok(());
    };
    let mut count = 0;
    scanner.items(*b"[]", |scanner| {
        count += 1;
        index_rows(scanner, inner, rows)
    })?;
    match *length.get_or_insert(count) {
        first if first == count => Ok(()),
        first => Err(scanner.here(uneven(format!("one list has {first} rows and another has {count}")))),
    }
}

fn count_items(row: &[u8]) -> usize {
    if row[1..].trim_ascii() == b"]" {
        0
    } else {
        memchr::memchr_iter(b',', row).count() + 1
    }
}

fn uneven(evidence: impl std::fmt::Display) -> Error {
    Error::new(
        format!("the lists are of uneven length: {evidence}"),
        "Give every row the whole vocabulary, and every sequence a record of its own.",
    )
}

impl TextRows {
    fn read_row(&self, row: usize, out: &mut [u8], text: &mut Vec<u8>) -> Result<()> {
        let span = &self.rows[row];
        text.resize((span.end - span.start) as usize, 0);
        self.text.read_at(span.start, text)?;
        let parsed = match self.element {
            Element::Float(Dtype::F64) => parse_row(text, out, f64::to_le_bytes),
            _ => parse_row(text, out, |value| (value as f32).to_le_bytes()),
        };
        match parsed.map_err(|SyntaxError { index, cause }| invalid(&self.text, span.start + index as u64, cause))? {
            count if count == self.width => Ok(()),
            count => Err(
                uneven(format!("row {row} has {count} values and the first has {}", self.width))
                    .at(line_at(&self.text, span.start)),
            ),
        }
    }
}

/// Fills `out` and returns how many numbers the text has.
fn parse_row<const N: usize>(
    text: &[u8],
    out: &mut [u8],
    encode: impl Fn(f64) -> [u8; N],
) -> Result<usize, SyntaxError> {
    let slots = out.as_chunks_mut::<N>().0;
    let mut parser = Jiter::new(text).with_allow_inf_nan();
    let (mut count, mut next) = (0, parser.next_array()?);
    while let Some(peek) = next {
        let value = match peek {
            Peek::Null | Peek::String => stand_in(&mut parser, peek)?,
            _ => parser.known_float(peek)?,
        };
        if let Some(slot) = slots.get_mut(count) {
            *slot = encode(value);
        }
        count += 1;
        next = parser.array_step()?;
    }
    Ok(count)
}

/// Strict writers turn a masked token's -inf into null or into text.
#[cold]
fn stand_in(parser: &mut Jiter, peek: Peek) -> Result<f64, SyntaxError> {
    let index = parser.current_index();
    match peek {
        Peek::Null => Ok(parser.known_null().map(|()| f64::NEG_INFINITY)?),
        _ => parser.known_str()?.parse().map_err(|_| SyntaxError {
            index,
            cause: "expected a number".to_owned(),
        }),
    }
}

impl Storage for TextRows {
    fn size(&self) -> u64 {
        (self.rows.len() * self.width * self.element.size()) as u64
    }

    fn read_at(&self, offset: u64, out: &mut [u8]) -> io::Result<()> {
        let row_bytes = (self.width * self.element.size()).max(1);
        if !(offset as usize).is_multiple_of(row_bytes) || !out.len().is_multiple_of(row_bytes) {
            return Err(io::ErrorKind::Unsupported.into());
        }
        let mut rows = (offset as usize / row_bytes..).zip(out.chunks_exact_mut(row_bytes));
        ROW_TEXT
            .with_borrow_mut(|text| rows.try_for_each(|(row, out)| self.read_row(row, out, text)))
            .map_err(io::Error::other)
    }
}
