//! Reading and writing a value.

use std::borrow::Cow;
use std::fmt::{self, Write};
use std::ops::Index;
use std::slice;

use super::parsing::LongItems;
use super::tree::Json;

/// The items of a list, one at a time.
pub enum Items<'a> {
    Parsed(slice::Iter<'a, Json>),
    Long(LongItems<'a>),
}

impl<'a> Iterator for Items<'a> {
    type Item = Cow<'a, Json>;

    fn next(&mut self) -> Option<Self::Item> {
        match self {
            Self::Parsed(items) => items.next().map(Cow::Borrowed),
            Self::Long(items) => items.next().map(Cow::Owned),
        }
    }
}

impl<'a> Items<'a> {
    /// For walking lists side by side, of which one may be shorter or missing.
    pub fn next_or_null(&mut self) -> Cow<'a, Json> {
        self.next().unwrap_or(Cow::Owned(Json::Null))
    }
}

impl Json {
    /// Of a repeated key, the last value counts, as in Python.
    pub fn get(&self, key: &str) -> Option<&Self> {
        self.fields()
            .iter()
            .rev()
            .find(|(name, _)| name == key)
            .map(|(_, value)| value)
    }

    pub fn get_mut(&mut self, key: &str) -> Option<&mut Self> {
        let Self::Map(fields) = self else { return None };
        fields
            .iter_mut()
            .rev()
            .find(|(name, _)| name == key)
            .map(|(_, value)| value)
    }

    /// The value of the first of `keys` that is not null, for what dialects name differently.
    pub fn any_of(&self, keys: &[&str]) -> &Self {
        keys.iter()
            .map(|&key| &self[key])
            .find(|value| !value.is_null())
            .unwrap_or(&Self::Null)
    }

    /// This value, or `other` where it is null.
    pub fn or<'a>(&'a self, other: &'a Self) -> &'a Self {
        if self.is_null() { other } else { self }
    }

    /// A long list is parsed whole for this, and for an index. [`Self::each`] spares that memory.
    pub fn items(&self) -> &[Self] {
        match self {
            Self::List(items) => items,
            Self::LongList(list) => list.parsed.get_or_init(|| LongItems::new(list).collect()),
            _ => &[],
        }
    }

    pub fn items_mut(&mut self) -> &mut [Self] {
        if let Self::LongList(list) = self {
            *self = Self::List(LongItems::new(list).collect());
        }
        if let Self::List(items) = self { items } else { &mut [] }
    }

    pub fn each(&self) -> Items<'_> {
        match self {
            Self::LongList(list) => Items::Long(LongItems::new(list)),
            _ => Items::Parsed(self.items().iter()),
        }
    }

    /// The first item, or null.
    pub fn first(&self) -> Cow<'_, Self> {
        self.each().next_or_null()
    }

    /// The number of items.
    pub fn count(&self) -> usize {
        if let Self::LongList(list) = self {
            list.length
        } else {
            self.items().len()
        }
    }

    pub fn is_list(&self) -> bool {
        matches!(self, Self::List(_) | Self::LongList(_))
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
        if self.is_list() {
            self.each().map(|item| item.integer()).collect()
        } else {
            None
        }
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
            Self::List(_) | Self::LongList(_) => "a list".to_owned(),
            Self::Map(_) => "an object".to_owned(),
            plain => plain.to_string(),
        };
        format!("expected {wanted}, found {found}")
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
            Self::List(_) | Self::LongList(_) => {
                f.write_char('[')?;
                for (index, item) in self.each().enumerate() {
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

    #[test]
    fn a_long_list_reads_as_any_other() {
        let item = r#"{"a":[1,"é"],"b":NaN}"#;
        let long = format!("[{}]", [item; 5000].join(","));
        let text = format!(r#"{{"light":[{long}],"long":[{long},{}]}}"#, [item; 5000].join(","));
        let json = Json::parse_sparingly(text.clone()).ok().unwrap();
        assert!(matches!(
            (&json["light"], &json["long"]),
            (Json::List(_), Json::LongList(_))
        ));
        assert_eq!(
            (
                json["long"].count(),
                json["long"].first().count(),
                json["long"][5000]["a"].count()
            ),
            (5001, 5000, 2)
        );
        assert_eq!(json.to_string(), text);

        let broken = text.replace("}]}", "}x}");
        assert_eq!(
            Json::parse_sparingly(broken.clone()).err().unwrap().index,
            broken.len() - 2
        );
    }
}
