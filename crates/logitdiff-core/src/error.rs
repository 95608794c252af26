use std::fmt;

use crate::wording::printable;

/// The result of anything in this crate that can fail.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Bad input or usage. It prints as the file, the place in it, the cause and the next step.
#[derive(Debug, Clone)]
pub struct Error(Box<Parts>);

#[derive(Debug, Clone)]
struct Parts {
    file: Option<String>,
    place: Option<String>,
    cause: String,
    next_step: String,
}

impl Error {
    /// `cause` is a clause without a full stop; `next_step` is a sentence.
    #[doc(hidden)]
    pub fn new(cause: impl Into<String>, next_step: impl Into<String>) -> Self {
        Self(Box::new(Parts { file: None, place: None, cause: cause.into(), next_step: next_step.into() }))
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
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for part in [&self.0.file, &self.0.place].into_iter().flatten() {
            write!(f, "{}: ", printable(part))?;
        }
        // A cause may list choices, a line each.
        let [cause, next_step] = [&self.0.cause, &self.0.next_step]
            .map(|text| text.split('\n').map(printable).collect::<Vec<_>>().join("\n"));
        write!(f, "{cause}.\n{next_step}")
    }
}

impl std::error::Error for Error {}
