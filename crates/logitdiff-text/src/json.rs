//! JSON as a tree that keeps what `serde_json`'s loses: NaN, infinities, the order of keys and repeated keys.

use std::fmt::{self, Write};
use std::ops::Index;

use jiter::{Jiter, JiterError, LinePosition, Peek};

/// The most levels of lists and objects. Parsing takes stack for each.
pub const NESTING: u64 = 64;

/// A JSON value. Reading is lenient: what is missing or of another type is null, `None` or empty.
#[derive(Debug, Clone, PartialEq)]
pub enum Json {
    Null,
    Bool(bool),
    Int(i64),
    Float(f64),
    Text(String),
    List(Vec<Json>),
    Map(Vec<(String, Json)>),
}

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
        Self { index: error.index, cause: error.error_type.to_string() }
    }
}

impl Json {
    /// Parses text that is one value and no more.
    pub fn parse(text: &str) -> Result<Self, SyntaxError> {
        let mut parser = Jiter::new(text.as_bytes()).with_allow_inf_nan();
        let value = next_value(&mut parser)?;
        parser.finish()?;
        Ok(value)
    }

    /// Parses the value at the start of `text`, and returns it with its length in bytes.
    pub fn parse_first(text: &str) -> Result<(Self, usize), SyntaxError> {
        let mut parser = Jiter::new(text.as_bytes()).with_allow_inf_nan();
        Ok((next_value(&mut parser)?, parser.current_index()))
    }

    /// Of a repeated key, the last value counts, as in Python.
    pub fn get(&self, key: &str) -> Option<&Self> {
        self.fields().iter().rev().find(|(name, _)| name == key).map(|(_, value)| value)
    }

    pub fn get_mut(&mut self, key: &str) -> Option<&mut Self> {
        let Self::Map(fields) = self else { return None };
        fields.iter_mut().rev().find(|(name, _)| name == key).map(|(_, value)| value)
    }

    /// The value of the first of `keys` that is not null, for what dialects name differently.
    pub fn any_of(&self, keys: &[&str]) -> &Self {
        keys.iter().map(|&key| &self[key]).find(|value| !value.is_null()).unwrap_or(&Self::Null)
    }

    /// This value, or `other` where it is null.
    pub fn or<'a>(&'a self, other: &'a Self) -> &'a Self {
        if self.is_null() { other } else { self }
    }

    pub fn items(&self) -> &[Self] {
        if let Self::List(items) = self { items } else { &[] }
    }

    pub fn fields(&self) -> &[(String, Self)] {
        if let Self::Map(fields) = self { fields } else { &[] }
    }

    pub fn text(&self) -> Option<&str> {
        if let Self::Text(text) = self { Some(text) } else { None }
    }

    pub fn number(&self) -> Option<f64> {
        match *self {
            Self::Int(number) => Some(number as f64),
            Self::Float(number) => Some(number),
            _ => None,
        }
    }

    /// Like [`Self::number`], but text counts where it spells one, which is how strict writers save `"-Infinity"`.
    pub fn spelled_number(&self) -> Option<f64> {
        self.number().or_else(|| self.text()?.parse().ok())
    }

    /// A whole number that fits `T`, also where it is written as `5.0`.
    pub fn integer<T: TryFrom<i64>>(&self) -> Option<T> {
        match *self {
            Self::Int(number) => T::try_from(number).ok(),
            Self::Float(number) if number.fract() == 0.0 => T::try_from(number as i64).ok(),
            _ => None,
        }
    }

    /// A list that holds such numbers and nothing else.
    pub fn integers<T: TryFrom<i64>>(&self) -> Option<Vec<T>> {
        if let Self::List(items) = self { items.iter().map(Self::integer).collect() } else { None }
    }

    pub fn is_true(&self) -> bool {
        matches!(self, Self::Bool(true))
    }

    pub fn is_null(&self) -> bool {
        matches!(self, Self::Null)
    }

    /// A clause that says what stands here in place of `wanted`.
    pub fn unexpected(&self, wanted: &str) -> String {
        const SHOWN_CHARACTERS: usize = 40;
        let found = match self {
            Self::Text(text) => format!("the text {:?}", text.chars().take(SHOWN_CHARACTERS).collect::<String>()),
            Self::List(_) => "a list".to_owned(),
            Self::Map(_) => "an object".to_owned(),
            plain => plain.to_string(),
        };
        format!("expected {wanted}, found {found}")
    }
}

fn next_value(parser: &mut Jiter) -> Result<Json, SyntaxError> {
    let first = parser.peek()?;
    nested_value(parser, first, 0)
}

fn nested_value(parser: &mut Jiter, peek: Peek, depth: u64) -> Result<Json, SyntaxError> {
    let index = parser.current_index();
    if depth > NESTING {
        return Err(SyntaxError { index, cause: format!("it is nested deeper than the recursion limit of {NESTING}") });
    }
    Ok(match peek {
        Peek::Null => parser.known_null().map(|()| Json::Null)?,
        Peek::True | Peek::False => Json::Bool(parser.known_bool(peek)?),
        Peek::String => Json::Text(parser.known_str()?.to_owned()),
        Peek::Array => {
            let mut items = Vec::new();
            let mut next = parser.known_array()?;
            while let Some(peek) = next {
                items.push(nested_value(parser, peek, depth + 1)?);
                next = parser.array_step()?;
            }
            Json::List(items)
        }
        Peek::Object => {
            let mut fields = Vec::new();
            let mut next = parser.known_object()?.map(str::to_owned);
            while let Some(key) = next {
                let peek = parser.peek()?;
                fields.push((key, nested_value(parser, peek, depth + 1)?));
                next = parser.next_key()?.map(str::to_owned);
            }
            Json::Map(fields)
        }
        _ => {
            let number = parser.known_float(peek)?;
            // A whole number keeps all of its digits, so that it is written back as it came.
            let whole = str::from_utf8(parser.slice_to_current(index)).ok().and_then(|digits| digits.parse().ok());
            whole.map_or(Json::Float(number), Json::Int)
        }
    })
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
        self.items().get(index).unwrap_or(&Self::Null)
    }
}

/// Compact JSON, with NaN and the infinities spelled as Python spells them.
impl fmt::Display for Json {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let separator = |index: usize| if index == 0 { "" } else { "," };
        match self {
            Self::Null => f.write_str("null"),
            Self::Bool(value) => write!(f, "{value}"),
            Self::Int(number) => write!(f, "{number}"),
            Self::Float(f64::INFINITY) => f.write_str("Infinity"),
            Self::Float(f64::NEG_INFINITY) => f.write_str("-Infinity"),
            Self::Float(number) => write!(f, "{number:?}"),
            Self::Text(text) => write_text(f, text),
            Self::List(items) => {
                f.write_char('[')?;
                for (index, item) in items.iter().enumerate() {
                    write!(f, "{}{item}", separator(index))?;
                }
                f.write_char(']')
            }
            Self::Map(fields) => {
                f.write_char('{')?;
                for (index, (key, value)) in fields.iter().enumerate() {
                    f.write_str(separator(index))?;
                    write_text(f, key)?;
                    write!(f, ":{value}")?;
                }
                f.write_char('}')
            }
        }
    }
}

fn write_text(f: &mut fmt::Formatter<'_>, text: &str) -> fmt::Result {
    f.write_str(&serde_json::to_string(text).map_err(|_| fmt::Error)?)
}

#[cfg(test)]
mod tests {
    use super::Json;

    #[test]
    fn what_is_read_is_written_back() {
        let text = r#"{"b":[1,-0.5,1e-7,NaN,-Infinity,9007199254740993],"a":"é\n\"","b":{"c":null,"d":true}}"#;
        let json = Json::parse(text).ok().unwrap();
        assert_eq!(json.to_string(), text);
        assert!(json["b"]["d"].is_true());
    }
}
