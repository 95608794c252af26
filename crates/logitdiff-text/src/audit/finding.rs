//! What an audit gives back.

use std::fmt::Display;

use serde::Serialize;

use crate::reply::Score;

/// The result of checking a reply.
#[derive(Debug, Clone, Default, Serialize)]
#[non_exhaustive]
pub struct Audit {
    /// How many entries were checked. With none, the reply has neither passed nor failed.
    pub entries: usize,
    /// Errors before warnings, and each in the order of the reply.
    pub findings: Vec<Finding>,
    /// What could not be checked, and why.
    pub notes: Vec<String>,
}

/// One thing that is wrong with a reply.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Finding {
    /// The name of the check, such as `lost-space`.
    pub check: &'static str,
    /// Whether the reply fails for it.
    pub severity: Severity,
    /// The entry, in the reply's own numbering.
    pub index: usize,
    /// The key of the list that `index` counts in.
    pub field: &'static str,
    /// The choice's `index`.
    pub choice: usize,
    /// Which reply of the file, from 0.
    pub reply: usize,
    /// What is wrong, as a clause.
    pub message: String,
    /// What should stand there. Token text is quoted, with its control characters escaped.
    pub expected: String,
    /// What stands there.
    pub actual: String,
}

/// How much a finding weighs.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Severity {
    /// A client that trusts the reply gets a wrong answer.
    Error,
    /// Odd, but it may be meant.
    Warning,
}

impl Finding {
    pub(crate) fn error(check: &'static str, index: usize, message: impl Into<String>) -> Self {
        let (message, expected, actual) = (message.into(), String::new(), String::new());
        Self {
            check,
            severity: Severity::Error,
            index,
            field: "logprobs",
            choice: 0,
            reply: 0,
            message,
            expected,
            actual,
        }
    }

    pub(crate) fn warning(check: &'static str, index: usize, message: impl Into<String>) -> Self {
        Self::error(check, index, message).excused_if(true)
    }

    /// Lowers it to a warning where a server could have a reason.
    pub(crate) fn excused_if(self, excused: bool) -> Self {
        if excused {
            Self {
                severity: Severity::Warning,
                ..self
            }
        } else {
            self
        }
    }

    pub(crate) fn showing(self, expected: impl Display, actual: impl Display) -> Self {
        Self {
            expected: expected.to_string(),
            actual: actual.to_string(),
            ..self
        }
    }
}

/// Text from a reply, short and safe to print.
pub fn quoted(text: &str) -> String {
    const MAX_CHARACTERS: usize = 240;
    match text.char_indices().nth(MAX_CHARACTERS) {
        Some((end, _)) => format!("{:?}...", &text[..end]),
        None => format!("{text:?}"),
    }
}

pub fn name(score: &Score) -> String {
    score
        .token
        .as_deref()
        .map_or_else(|| format!("id {}", score.id.unwrap_or_default()), quoted)
}

pub fn value(logprob: Option<f64>) -> String {
    logprob.map_or_else(|| "null".into(), |logprob| format!("{logprob:.4}"))
}
