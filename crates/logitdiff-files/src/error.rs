//! What goes wrong before there is a verdict.

use std::fmt;

use crate::flags::{Message, Spelling};
use crate::printing::printable;

/// The result of anything in this crate that can fail.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Bad input or usage. It prints as the file, the place in it, the cause and the next step.
#[derive(Debug, Clone)]
pub struct Error(Box<Parts>);

/// What an [`Error`] is about.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum ErrorKind {
    /// An option is out of range, or asks for something that these runs cannot show.
    Usage,
    /// A file cannot be opened, read or written.
    Io,
    /// What a file or an array holds is damaged, or is no run.
    Format,
    /// Each run is sound, but they have too little in common to be compared.
    Mismatch,
    /// A model or a server did not give its scores.
    Source,
    /// The caller stopped the work.
    Interrupted,
}

#[derive(Debug, Clone)]
struct Parts {
    kind: ErrorKind,
    file: Option<String>,
    place: Option<String>,
    cause: Message,
    next_step: Message,
}

impl Error {
    pub fn kind(&self) -> ErrorKind {
        self.0.kind
    }

    #[doc(hidden)]
    pub fn cause(&self) -> &str {
        self.0.cause.spelled(Spelling::Command)
    }

    /// An error of the kind [`ErrorKind::Format`]. `cause` is a clause without a full stop; `next_step` is a sentence.
    /// Either is plain text, or a [`message!`](crate::message) where it names an option.
    #[doc(hidden)]
    pub fn new(cause: impl Into<Message>, next_step: impl Into<Message>) -> Self {
        let (cause, next_step) = (cause.into(), next_step.into());
        Self(Box::new(Parts {
            kind: ErrorKind::Format,
            file: None,
            place: None,
            cause,
            next_step,
        }))
    }

    #[doc(hidden)]
    pub fn usage(cause: impl Into<Message>, next_step: impl Into<Message>) -> Self {
        Self::new(cause, next_step).of_kind(ErrorKind::Usage)
    }

    #[doc(hidden)]
    pub fn io(cause: impl Into<Message>, next_step: impl Into<Message>) -> Self {
        Self::new(cause, next_step).of_kind(ErrorKind::Io)
    }

    #[doc(hidden)]
    pub fn mismatch(cause: impl Into<Message>, next_step: impl Into<Message>) -> Self {
        Self::new(cause, next_step).of_kind(ErrorKind::Mismatch)
    }

    #[doc(hidden)]
    pub fn of_source(cause: impl Into<Message>, next_step: impl Into<Message>) -> Self {
        Self::new(cause, next_step).of_kind(ErrorKind::Source)
    }

    #[doc(hidden)]
    pub fn interrupted() -> Self {
        Self::new("interrupted", "Nothing was judged.").of_kind(ErrorKind::Interrupted)
    }

    #[doc(hidden)]
    pub fn of_kind(mut self, kind: ErrorKind) -> Self {
        self.0.kind = kind;
        self
    }

    /// Names the file, unless a more exact name was given further in.
    #[doc(hidden)]
    pub fn in_file(mut self, file: impl fmt::Display) -> Self {
        self.0.file.get_or_insert_with(|| file.to_string());
        self
    }

    /// Names the place, such as "line 3". An outer place goes before an inner one.
    #[doc(hidden)]
    pub fn at(mut self, place: impl fmt::Display) -> Self {
        self.0.place = Some(match self.0.place.take() {
            Some(inner) => format!("{place}, {inner}"),
            None => place.to_string(),
        });
        self
    }

    /// The whole error, with options written as the front end's users write them.
    #[doc(hidden)]
    pub fn spelled(&self, spelling: Spelling) -> String {
        let mut text = String::new();
        for part in [&self.0.file, &self.0.place].into_iter().flatten() {
            text += &format!("{}: ", printable(part));
        }
        let cause = printable_lines(self.0.cause.spelled(spelling));
        let next_step = printable_lines(self.0.next_step.spelled(spelling));
        format!("{text}{cause}.\n{next_step}")
    }
}

/// Keeps line breaks, since a cause may list choices, a line each.
fn printable_lines(text: &str) -> String {
    let lines: Vec<String> = text.split('\n').map(printable).collect();
    lines.join("\n")
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.spelled(Spelling::Command))
    }
}

impl std::error::Error for Error {}
