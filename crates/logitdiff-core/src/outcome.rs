//! The public face of a report: its typed parts, and its forms.

use std::fmt;

use serde::{Serialize, Serializer};

use crate::precision::Precision;
use crate::render::outline::{Depth, Outline};
use crate::render::{Forms, comparison, html};
use crate::report::Contents;
use crate::report::body::{Finding, Metrics};
use crate::report::checkpoint::CheckpointReport;
use crate::report::diagnosis::Diagnosis;
use crate::stats;
use crate::verdict::Verdict;

/// The outcome of [`compare`](crate::compare()). It prints as the terminal report, and serialises as the JSON one.
#[derive(Clone)]
pub struct Report(Contents);

impl Report {
    pub(crate) fn new(contents: Contents) -> Self {
        Self(contents)
    }

    /// Why the figures leave out part of the reference, so that no limit on them can pass the run.
    pub(crate) fn input_fault(&self) -> Option<&str> {
        self.0.input_fault.as_deref()
    }

    pub fn verdict(&self) -> Verdict {
        self.0.body.verdict
    }

    /// The answer in a few words, such as "clean up to position 99, then 33x the noise".
    pub fn summary(&self) -> &str {
        &self.0.body.summary
    }

    /// Where the error lies and what to look at, the best explanation first. There are none unless the logits fail.
    pub fn findings(&self) -> &[Finding] {
        &self.0.body.findings
    }

    pub fn metrics(&self) -> &Metrics {
        &self.0.body.metrics
    }

    /// The geometric mean of the error's ratio to the noise. Correct runs are near 1.
    pub fn ratio(&self) -> f32 {
        self.0.body.opinion.ratio
    }

    pub fn to_json(&self) -> String {
        serde_json::to_string_pretty(&self.0.body).expect("the report has only string keys") + "\n"
    }

    /// One page that needs no other file and no network.
    pub fn to_html(&self) -> String {
        html::render(&self.0)
    }

    pub fn to_markdown(&self) -> String {
        self.markdown()
    }

    pub fn to_junit(&self) -> String {
        self.junit()
    }

    /// Whether the candidate stays within the floor, whatever doubts there are about the baseline.
    #[doc(hidden)]
    pub fn is_within_floor(&self) -> bool {
        self.0.is_within_floor
    }

    #[doc(hidden)]
    pub fn reference_provenance(&self) -> &std::collections::BTreeMap<String, String> {
        &self.0.body.reference.provenance
    }

    pub(crate) fn precision(&self) -> Precision {
        self.0.body.floor.precision
    }

    /// The sequence of the position that is furthest above its noise.
    pub(crate) fn worst_sequence(&self) -> usize {
        self.0.body.worst.first().map_or(0, |worst| worst.sequence)
    }

    pub(crate) fn with_diagnosis(mut self, diagnosis: Diagnosis, replayed: Option<Self>) -> Self {
        self.0.add_diagnosis(diagnosis, replayed.map(|report| report.0));
        self
    }

    #[doc(hidden)]
    pub fn with_checkpoint(mut self, checkpoint: Option<CheckpointReport>) -> Self {
        if let Some(checkpoint) = checkpoint {
            self.0.add_checkpoint(checkpoint);
        }
        self
    }

    /// The RMS of all errors over that of all noise. Unlike in `ratio`, a few very wrong rows count in full.
    pub(crate) fn pooled_ratio(&self) -> Option<f32> {
        let (mut errors, mut noises) = (Vec::new(), Vec::new());
        for (_, position, level) in self.0.trace.rows() {
            if let Some(level) = level {
                errors.push(position.gap.error);
                noises.push(level.noise);
            }
        }
        Some(stats::rms(errors)? / stats::rms(noises)?)
    }

    #[cfg(feature = "schemars")]
    #[doc(hidden)]
    pub fn schema() -> schemars::Schema {
        schemars::schema_for!(crate::report::body::Body)
    }
}

impl Forms for Report {
    fn outline(&self, depth: Depth) -> Outline {
        comparison::outline(&self.0, depth)
    }

    fn json(&self) -> String {
        self.to_json()
    }

    fn html(&self) -> String {
        self.to_html()
    }

    fn position_lines(&self) -> String {
        self.0.trace.json_lines()
    }
}

impl Serialize for Report {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.0.body.serialize(serializer)
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text())
    }
}

impl fmt::Debug for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
