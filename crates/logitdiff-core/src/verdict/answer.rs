//! The four answers.

use std::fmt;

use serde::Serialize;

/// The answer to "is this difference numeric noise or a bug?".
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, serde::Deserialize)]
#[cfg_attr(feature = "schemars", derive(schemars::JsonSchema))]
#[serde(rename_all = "lowercase")]
pub enum Verdict {
    /// Every compared value is the same.
    Identical,
    /// The difference is what correct implementations have.
    Noise,
    /// The difference is a bug, or breaks a rule that was given.
    Diverged,
    /// The evidence is too thin, or the inputs too different, to say.
    Inconclusive,
}

impl Verdict {
    /// True for `Identical` and `Noise`.
    pub fn passes(self) -> bool {
        matches!(self, Self::Identical | Self::Noise)
    }

    /// The exit code of `logitdiff compare`.
    pub fn exit_code(self) -> i32 {
        match self {
            Self::Identical | Self::Noise => 0,
            Self::Diverged => 1,
            Self::Inconclusive => 3,
        }
    }
}

impl fmt::Display for Verdict {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&format!("{self:?}").to_lowercase())
    }
}
