//! The tree itself, whose long lists may stay text.

use std::ops::Range;
use std::sync::{Arc, OnceLock};

/// A JSON value. Reading is lenient: what is missing or of another type is null, `None` or empty.
#[derive(Debug, Clone, PartialEq)]
pub enum Json {
    Null,
    Bool(bool),
    Int(i64),
    Float(f64),
    Text(String),
    List(Vec<Json>),
    /// A list too, which only [`Json::parse_sparingly`] makes.
    LongList(Box<LongList>),
    Map(Vec<(String, Json)>),
}

/// A list that is known to be sound, and is left as text since a tree takes over ten times the memory.
#[derive(Debug, Clone)]
pub struct LongList {
    pub(super) text: Arc<String>,
    pub(super) span: Range<usize>,
    pub(super) length: usize,
    /// The items, once someone has asked for all of them at once.
    pub(super) parsed: OnceLock<Vec<Json>>,
}

impl LongList {
    pub(super) fn source(&self) -> &str {
        &self.text[self.span.clone()]
    }
}

impl PartialEq for LongList {
    fn eq(&self, other: &Self) -> bool {
        self.source() == other.source()
    }
}
