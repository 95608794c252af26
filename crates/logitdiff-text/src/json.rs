//! JSON as a tree that keeps the order of keys, repeated keys, NaN and Infinity.

use std::borrow::Cow;

use jiter::{JsonValue, PartialMode};

use crate::{Error, Result};

pub type Json = JsonValue<'static>;

static NULL: Json = JsonValue::Null;

/// Reads values leniently: one that is missing or of another type is null, `None` or empty.
pub trait Lookup {
    fn at(&self, key: &str) -> &Json;
    fn nth(&self, index: usize) -> &Json;
    fn items(&self) -> &[Json];
    fn fields(&self) -> &[(Cow<'static, str>, Json)];
    fn text(&self) -> Option<&str>;
    fn integer<T: TryFrom<i64>>(&self) -> Option<T>;
    fn number(&self) -> Option<f64>;
    /// A list that holds integers and nothing else.
    fn integers<T: TryFrom<i64>>(&self) -> Option<Vec<T>>;
    fn is_true(&self) -> bool;
    fn is_null(&self) -> bool;
    /// The value of the first of `keys` that is not null, for what dialects name differently.
    fn any_of(&self, keys: &[&str]) -> &Json;
}

impl Lookup for Json {
    fn at(&self, key: &str) -> &Json {
        self.fields().iter().find(|(name, _)| name == key).map_or(&NULL, |(_, value)| value)
    }

    fn nth(&self, index: usize) -> &Json {
        self.items().get(index).unwrap_or(&NULL)
    }

    fn items(&self) -> &[Json] {
        if let Self::Array(items) = self { items } else { &[] }
    }

    fn fields(&self) -> &[(Cow<'static, str>, Json)] {
        if let Self::Object(fields) = self { fields } else { &[] }
    }

    fn text(&self) -> Option<&str> {
        if let Self::Str(text) = self { Some(text) } else { None }
    }

    fn integer<T: TryFrom<i64>>(&self) -> Option<T> {
        if let Self::Int(number) = self { T::try_from(*number).ok() } else { None }
    }

    fn is_true(&self) -> bool {
        matches!(self, Self::Bool(true))
    }

    fn is_null(&self) -> bool {
        matches!(self, Self::Null)
    }

    fn number(&self) -> Option<f64> {
        match self {
            Self::Int(number) => Some(*number as f64),
            Self::Float(number) => Some(*number),
            _ => None,
        }
    }

    fn integers<T: TryFrom<i64>>(&self) -> Option<Vec<T>> {
        if let Self::Array(items) = self { items.iter().map(Lookup::integer).collect() } else { None }
    }

    fn any_of(&self, keys: &[&str]) -> &Json {
        keys.iter().map(|key| self.at(key)).find(|value| !value.is_null()).unwrap_or(&NULL)
    }
}

/// Parses a file that holds one JSON value.
pub fn parse(file: &[u8]) -> Result<Json> {
    let text = decode(file)?;
    JsonValue::parse_owned(text.as_bytes(), true, PartialMode::Off)
        .map_err(|error| Error::Syntax(format!("this is not valid JSON: {}", error.description(text.as_bytes()))))
}

/// A file's text without its byte-order mark. PowerShell's `>` writes UTF-16.
pub fn decode(file: &[u8]) -> Result<Cow<'_, str>> {
    let utf16 = |bytes: &[u8], unit: fn([u8; 2]) -> u16| {
        let units: Vec<u16> = bytes.as_chunks().0.iter().copied().map(unit).collect();
        Cow::Owned(String::from_utf16_lossy(&units))
    };
    let text = match file {
        [0xff, 0xfe, rest @ ..] => utf16(rest, u16::from_le_bytes),
        [0xfe, 0xff, rest @ ..] => utf16(rest, u16::from_be_bytes),
        [0x1f, 0x8b, ..] => return Err(Error::Syntax("the file is compressed with gzip".into())),
        [0xef, 0xbb, 0xbf, rest @ ..] | rest => Cow::Borrowed(
            str::from_utf8(rest)
                .map_err(|error| Error::Syntax(format!("byte {} is not UTF-8 text", error.valid_up_to())))?,
        ),
    };
    if text.trim().is_empty() {
        Err(Error::Syntax("the file is empty".into()))
    } else if text.starts_with("version https://git-lfs") {
        Err(Error::Syntax("this is a Git LFS pointer, not the file that it stands for".into()))
    } else {
        Ok(text)
    }
}
