//! A JSON tree that keeps what `serde_json`'s loses: NaN, infinities, the order of keys and repeated keys.

use std::ops::Index;

use jiter::{Jiter, JiterError, Peek};

use crate::read::limits;
use crate::{Error, Result};

#[derive(Debug, Clone, PartialEq)]
pub enum Json {
    Null,
    Bool(bool),
    Number(f64),
    Text(String),
    List(Vec<Json>),
    Map(Vec<(String, Json)>),
}

/// What is wrong with some JSON, and at which byte of it.
pub struct SyntaxError {
    pub index: usize,
    pub cause: String,
}

impl From<JiterError> for SyntaxError {
    fn from(error: JiterError) -> Self {
        Self { index: error.index, cause: error.error_type.to_string() }
    }
}

impl Json {
    /// Bytes that are not UTF-8 become U+FFFD, so that a prompt saved in another encoding spoils only itself.
    pub fn parse(bytes: &[u8]) -> Result<Self, SyntaxError> {
        let text = String::from_utf8_lossy(bytes);
        let mut parser = Jiter::new(text.as_bytes()).with_allow_inf_nan();
        let first = parser.peek()?;
        let value = Self::next(&mut parser, first, 0)?;
        parser.finish()?;
        Ok(value)
    }

    fn next(parser: &mut Jiter, peek: Peek, depth: u64) -> Result<Self, SyntaxError> {
        if depth > limits::NESTING {
            let cause = format!("it is nested deeper than the limit of {} levels", limits::NESTING);
            return Err(SyntaxError { index: parser.current_index(), cause });
        }
        Ok(match peek {
            Peek::Null => parser.known_null().map(|()| Self::Null)?,
            Peek::True | Peek::False => Self::Bool(parser.known_bool(peek)?),
            Peek::String => Self::Text(parser.known_str()?.to_owned()),
            Peek::Array => {
                let (mut items, mut next) = (Vec::new(), parser.known_array()?);
                while let Some(peek) = next {
                    items.push(Self::next(parser, peek, depth + 1)?);
                    next = parser.array_step()?;
                }
                Self::List(items)
            }
            Peek::Object => {
                let (mut fields, mut next) = (Vec::new(), parser.known_object()?.map(str::to_owned));
                while let Some(key) = next {
                    let peek = parser.peek()?;
                    fields.push((key, Self::next(parser, peek, depth + 1)?));
                    next = parser.next_key()?.map(str::to_owned);
                }
                Self::Map(fields)
            }
            _ => Self::Number(parser.known_float(peek)?),
        })
    }

    pub fn is_null(&self) -> bool {
        matches!(self, Self::Null)
    }

    pub fn get(&self, key: &str) -> Option<&Self> {
        self.fields().iter().rev().find(|(name, _)| name == key).map(|(_, value)| value)
    }

    /// This value, or `other` where it is null.
    pub fn or<'a>(&'a self, other: &'a Self) -> &'a Self {
        if self.is_null() { other } else { self }
    }

    pub fn fields(&self) -> &[(String, Self)] {
        if let Self::Map(fields) = self { fields } else { &[] }
    }

    pub fn text(&self) -> Option<&str> {
        if let Self::Text(text) = self { Some(text) } else { None }
    }

    /// A whole number that is not negative.
    pub fn count(&self) -> Option<usize> {
        self.number().ok()?.filter(|value| *value >= 0.0 && value.fract() == 0.0).map(|value| value as usize)
    }

    /// The items of a list. Null has none.
    pub fn list(&self) -> Result<&[Self]> {
        match self {
            Self::List(items) => Ok(items),
            Self::Null => Ok(&[]),
            other => Err(other.unexpected("a list")),
        }
    }

    /// A number or null. Text counts where it spells a number, which is how strict writers save `"-Infinity"`.
    pub fn number(&self) -> Result<Option<f64>> {
        match self {
            Self::Null => Ok(None),
            Self::Number(value) => Ok(Some(*value)),
            Self::Text(text) => text.parse().map(Some).map_err(|_| self.unexpected("a number")),
            other => Err(other.unexpected("a number")),
        }
    }

    /// Reads each item of the list under `key`. An error says which item it was.
    pub fn each<'a, T>(&'a self, key: &str, mut read: impl FnMut(&'a Self) -> Result<T>) -> Result<Vec<T>> {
        let items = self[key].list().map_err(|error| error.at(key))?.iter().enumerate();
        items.map(|(index, item)| read(item).map_err(|error| error.at(format!("{key}[{index}]")))).collect()
    }

    pub fn unexpected(&self, wanted: &str) -> Error {
        let found = match self {
            Self::Null => "null".to_owned(),
            Self::Bool(value) => value.to_string(),
            Self::Number(value) => format!("{value:?}"),
            Self::Text(text) => format!("the text {:?}", text.chars().take(40).collect::<String>()),
            Self::List(_) => "a list".to_owned(),
            Self::Map(_) => "an object".to_owned(),
        };
        Error::new(format!("expected {wanted}, found {found}"), "Check it against the layouts in docs/formats.md.")
    }
}

/// A missing key is null.
impl Index<&str> for Json {
    type Output = Self;

    fn index(&self, key: &str) -> &Self {
        self.get(key).unwrap_or(&Self::Null)
    }
}

/// A missing item is null.
impl Index<usize> for Json {
    type Output = Self;

    fn index(&self, index: usize) -> &Self {
        self.list().ok().and_then(|items| items.get(index)).unwrap_or(&Self::Null)
    }
}
