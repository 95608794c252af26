//! The outcome of a comparison, and its forms: terminal text, JSON, HTML, Markdown and JUnit.

pub(crate) mod body;
mod build;
mod html;
mod junit;
mod markdown;
mod metrics;
mod notes;
mod outline;
mod terminal;
mod trace;

use std::fmt;

use serde::Serialize;

use self::body::Body;
pub(crate) use self::build::body as build_body;
use self::trace::Trace;
use crate::judge::{LayerMap, Ruling};
use crate::measure::Measurements;

/// The answer to "is this difference numeric noise or a bug?".
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, schemars::JsonSchema)]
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

/// The outcome of [`compare`](crate::compare). It prints as the terminal report, and serialises as the JSON one.
#[derive(Clone, Serialize)]
#[serde(transparent)]
pub struct Report {
    body: Body,
    #[serde(skip)]
    trace: Trace,
    #[serde(skip)]
    layer_map: Option<LayerMap>,
    #[serde(skip)]
    input_fault: Option<String>,
}

impl Report {
    pub(crate) fn new(
        mut body: Body,
        ruling: Ruling,
        measurements: Measurements,
        vocabulary: Option<&[Vec<u8>]>,
    ) -> Self {
        let trace = Trace::new(measurements, &ruling.floor.sample, vocabulary);
        body.worst = trace.worst();
        let input_fault = ruling.doubts.into_iter().find(|doubt| doubt.in_inputs).map(|doubt| doubt.reason);
        Self { body, trace, layer_map: ruling.layers.map(|(_, map)| map), input_fault }
    }

    /// Why the figures leave out part of the reference, so that no limit on them can pass the run.
    #[doc(hidden)]
    pub fn input_fault(&self) -> Option<&str> {
        self.input_fault.as_deref()
    }

    pub fn verdict(&self) -> Verdict {
        self.body.verdict
    }

    /// The answer in a few words, such as "clean up to position 99, then 33x the noise".
    pub fn summary(&self) -> &str {
        &self.body.summary
    }

    pub fn to_json(&self) -> String {
        serde_json::to_string_pretty(&self.body).expect("the report has only string keys") + "\n"
    }

    /// One page that needs no other file and no network.
    pub fn to_html(&self) -> String {
        html::render(self)
    }

    pub fn to_markdown(&self) -> String {
        markdown::render(&self.body)
    }

    pub fn to_junit(&self) -> String {
        junit::render(self)
    }

    /// The terminal report with ANSI colours.
    #[doc(hidden)]
    pub fn to_coloured_text(&self) -> String {
        terminal::render(self, true)
    }

    /// A JSON object for each position.
    #[doc(hidden)]
    pub fn position_lines(&self) -> impl Iterator<Item = String> {
        self.trace.json_lines()
    }

    /// The JSON Schema of [`Self::to_json`].
    #[doc(hidden)]
    pub fn schema() -> String {
        serde_json::to_string_pretty(&schemars::schema_for!(Body)).expect("a schema has only string keys") + "\n"
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&terminal::render(self, false))
    }
}

impl fmt::Debug for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
