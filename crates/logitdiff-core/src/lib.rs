//! Tells numeric noise from a bug in a language model's logits.
//!
//! ```
//! use logitdiff_core::{Options, Run, Verdict, compare};
//!
//! let (tokens, vocabulary) = (vec![5, 9, 2, 7], 1000);
//! let logits: Vec<f32> = (0..4000).map(|index| 4.0 * (index as f32 * 0.37).sin()).collect();
//! let too_cold = logits.iter().map(|logit| logit / 0.8).collect();
//!
//! let reference = Run::from_logits("reference", vocabulary, [(tokens.clone(), logits)])?;
//! let candidate = Run::from_logits("candidate", vocabulary, [(tokens, too_cold)])?;
//! let report = compare(&reference, &candidate, &[], &Options::default())?;
//! assert_eq!(report.verdict(), Verdict::Diverged);
//! assert!(report.summary().contains("a temperature of 0.800"));
//! # Ok::<(), logitdiff_core::Error>(())
//! ```

mod align;
mod control;
mod error;
mod explain;
mod golden;
mod judge;
mod limits;
mod measure;
mod options;
mod precision;
mod read;
mod report;
mod run;
mod stats;
mod wording;
mod write;

use std::path::Path;

pub use error::{Error, Result};
pub use options::Options;
pub use precision::Precision;
pub use report::{Report, Verdict};
pub use run::Run;

use self::control::Control;

/// Judges `candidate` against `reference`. `baselines` are runs known to be correct, whose distance from the reference
/// is the noise floor. Without any, the floor is a golden's own, or else assumed from the precision.
pub fn compare(reference: &Run, candidate: &Run, baselines: &[Run], options: &Options) -> Result<Report> {
    internal::compare_with(reference, candidate, baselines, options, Control::default())
}

/// Writes a golden: a small file that stands for `reference` and for the noise floor of `baselines`. `precision` is the
/// arithmetic that its candidates are meant to use.
pub fn pack(reference: &Run, baselines: &[Run], precision: Option<Precision>, path: impl AsRef<Path>) -> Result<()> {
    golden::pack_with(reference, baselines, precision, path.as_ref(), Control::default())
}

/// What the command line and the Python package need beyond the public API. It may change in any release.
#[doc(hidden)]
pub mod internal {
    pub use crate::control::Control;
    pub use crate::golden::pack_with;
    pub use crate::measure::{Measurements, measure};
    pub use crate::read::*;
    pub use crate::run::*;
    pub use crate::wording::{printable, token_text};
    pub use crate::write::*;
    use crate::{Options, Precision, Report, Result, explain, judge, report};

    pub fn compare_with(
        reference: &Run,
        candidate: &Run,
        baselines: &[Run],
        options: &Options,
        control: Control,
    ) -> Result<Report> {
        conclude(measure(reference, candidate, baselines, options, control)?, options, control)
    }

    /// The precision that a comparison without a baseline would hold the candidate to.
    pub fn infer_precision(reference: &Run, candidate: &Run) -> Result<Precision> {
        let options = Options::default();
        let measurements = measure(reference, candidate, &[], &options, Control::default())?;
        Ok(judge::Judged::new(&measurements, &options).precision().0)
    }

    /// `options` must be those that the measurements were taken with.
    pub fn conclude(measurements: Measurements, options: &Options, control: Control) -> Result<Report> {
        let judged = judge::Judged::new(&measurements, options);
        let ruling = judge::judge(&judged)?;
        let findings = explain::explain(&judged, &ruling);
        let body = report::build_body(&judged, &ruling, findings);
        Ok(Report::new(body, ruling, measurements, control.vocabulary))
    }
}
