//! The circumstances of one check.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use logitdiff_chat::ChatReport;
use logitdiff_core::Report;

/// What the report needs besides the search.
pub struct Occasion<'a> {
    /// As the user wrote it.
    pub url: &'a str,
    pub seed: u32,
    pub seconds: f64,
    /// Where it is more than the usual one, which a replay may then need too.
    pub larger_budget: Option<f64>,
    /// Where new replay files go.
    pub folder: &'a Path,
    pub reports: &'a [PathBuf],
    /// The file that was replayed, and whether all of its trials were sent and answered.
    pub replayed: Option<(&'a Path, bool)>,
    /// Why nothing could be compared, as a clause that follows "the server".
    pub unusable: Option<String>,
    pub failed_audit_checks: BTreeSet<&'static str>,
    pub reference: Option<&'a Report>,
    /// Against a reference that is a model, or why that could not be checked.
    pub chat: Option<Result<ChatReport, String>>,
}
