//! How a message names an option. The command's users write `--max-kl 0.1`, and Python's write `max_kl=0.1`.
//!
//! A sentence never holds an option as literal text. It holds a [`Flag`], and the front end's [`Spelling`] decides how
//! that is written. No finished sentence is searched for flags, so a file or a tensor that is named like one keeps its
//! name.
//!
//! A report knows its spelling from its options, and calls [`Flag::spelled`]. An error can come from code that knows
//! nothing of the caller, so it holds a [`Message`], which has both spellings until it is shown.
//!
//! ```
//! use logitdiff_files::{Error, Flag, Spelling, message};
//!
//! let error = Error::usage("no limit", message!("Give {}.", Flag::number("max-kl", 0.1)));
//! assert_eq!(error.to_string(), "no limit.\nGive --max-kl 0.1.");
//! assert_eq!(error.spelled(Spelling::Python), "no limit.\nGive max_kl=0.1.");
//! ```
//!
//! A whole command between backticks, or another program's flag, is the same for every caller and stays literal text.

use std::fmt::Display;

/// How the caller writes options.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Spelling {
    /// As flags. Users of the Rust library see these too.
    #[default]
    Command,
    /// As keyword arguments.
    Python,
}

/// An option, perhaps with a value. Its name is that of the command's flag, without the leading dashes.
#[derive(Debug, Clone)]
pub struct Flag {
    name: &'static str,
    value: Value,
    /// Python's name for it, where that is not the flag's with underscores.
    keyword: Option<&'static str>,
}

#[derive(Debug, Clone)]
enum Value {
    NotShown,
    On,
    Number(String),
    Word(String),
}

impl Flag {
    /// `--baseline`, or `baseline=`.
    pub const fn named(name: &'static str) -> Self {
        Self::new(name, Value::NotShown)
    }

    /// `--two-tier`, or `two_tier=True`.
    pub const fn switch(name: &'static str) -> Self {
        Self::new(name, Value::On)
    }

    /// `--max-kl 0.1`, or `max_kl=0.1`.
    pub fn number(name: &'static str, value: impl Display) -> Self {
        Self::new(name, Value::Number(value.to_string()))
    }

    /// `--precision bf16`, or `precision="bf16"`.
    pub fn word(name: &'static str, value: impl Display) -> Self {
        Self::new(name, Value::Word(value.to_string()))
    }

    const fn new(name: &'static str, value: Value) -> Self {
        Self {
            name,
            value,
            keyword: None,
        }
    }

    /// For an option that Python calls otherwise, as `--mask-key` is `mask=`.
    pub fn in_python(self, keyword: &'static str) -> Self {
        Self {
            keyword: Some(keyword),
            ..self
        }
    }

    pub fn spelled(&self, spelling: Spelling) -> String {
        match spelling {
            Spelling::Command => self.as_flag(),
            Spelling::Python => self.as_keyword(),
        }
    }

    fn as_flag(&self) -> String {
        match &self.value {
            Value::NotShown | Value::On => format!("--{}", self.name),
            Value::Number(value) | Value::Word(value) => format!("--{} {value}", self.name),
        }
    }

    fn as_keyword(&self) -> String {
        let keyword = self.keyword.unwrap_or(self.name).replace('-', "_");
        match &self.value {
            Value::NotShown => format!("{keyword}="),
            Value::On => format!("{keyword}=True"),
            Value::Number(value) => format!("{keyword}={value}"),
            Value::Word(value) => format!("{keyword}={value:?}"),
        }
    }
}

impl Spelling {
    /// Options that are given together: `--atol 0.1 --rtol 0`, or `atol=0.1, rtol=0`.
    pub fn list(self, flags: &[Flag]) -> String {
        let separator = match self {
            Self::Command => " ",
            Self::Python => ", ",
        };
        let spelled: Vec<String> = flags.iter().map(|flag| flag.spelled(self)).collect();
        spelled.join(separator)
    }
}

/// Text in both spellings. [`message!`](crate::message) makes one that names options, and plain text converts into one.
#[derive(Debug, Clone)]
pub struct Message {
    command: String,
    python: String,
}

impl Message {
    /// Calls `write` once for each spelling.
    pub fn new(write: impl Fn(Spelling) -> String) -> Self {
        Self {
            command: write(Spelling::Command),
            python: write(Spelling::Python),
        }
    }

    pub fn spelled(&self, spelling: Spelling) -> &str {
        match spelling {
            Spelling::Command => &self.command,
            Spelling::Python => &self.python,
        }
    }
}

impl<T: Into<String>> From<T> for Message {
    fn from(text: T) -> Self {
        let text: String = text.into();
        Self {
            command: text.clone(),
            python: text,
        }
    }
}

/// Like `format!`, but gives a [`Message`]. Each `{}` takes a [`Flag`]; any other value is named in its braces.
#[macro_export]
macro_rules! message {
    ($format:literal, $($flag:expr),+ $(,)?) => {
        $crate::flags::Message::new(|spelling| format!($format, $($flag.spelled(spelling)),+))
    };
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_kind_of_flag_has_two_spellings() {
        let flags = [
            Flag::switch("two-tier"),
            Flag::number("atol", "1e-5"),
            Flag::word("precision", "bf16"),
            Flag::named("mask-key").in_python("mask"),
        ];
        assert_eq!(
            Spelling::Command.list(&flags),
            "--two-tier --atol 1e-5 --precision bf16 --mask-key"
        );
        assert_eq!(
            Spelling::Python.list(&flags),
            "two_tier=True, atol=1e-5, precision=\"bf16\", mask="
        );
    }

    #[test]
    fn text_that_looks_like_a_flag_stays() {
        let file = "run --atol 1.npy";
        let message = message!("{file} needs {}", Flag::named("max-kl"));
        assert_eq!(message.spelled(Spelling::Python), "run --atol 1.npy needs max_kl=");
    }
}
