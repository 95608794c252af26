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

// The stages, in the order of the flow, which `compare` shows. Each imports only from those above it.
mod files;

mod run;

mod read;

mod align;

mod measure;

mod judge;

mod selection;

mod floor;

mod verdict;

mod explain;

mod report;

mod render;

// The entry points.
mod compare;
mod diagnosed;
mod excerpt;
mod outcome;
mod pack;
mod rollouts;
mod waivers;
mod weights;

// What every stage may use.
mod control;
mod error;
mod limits;
mod memory;
mod options;
mod parallel;
mod precision;
mod printing;
mod stats;
mod wording;

#[cfg(test)]
mod schemas;

pub use compare::compare;
pub use error::{Error, ErrorKind, Result};
pub use explain::Pattern;
pub use options::Options;
pub use outcome::Report;
pub use pack::pack;
pub use precision::Precision;
pub use report::body::{ActualToken, Cosine, Distribution, Finding, Metrics, TopK, TopOne};
pub use run::Run;
pub use verdict::Verdict;

/// What logitdiff's other crates need beyond the public API. It may change in any release.
#[doc(hidden)]
pub mod internal {
    pub use crate::compare::{baseline_precision, compare_with, conclude, measure};
    pub use crate::control::Control;
    pub use crate::diagnosed::{Searched, diagnosed};
    pub use crate::excerpt::{excerpts, state_rows, token_ids};
    pub use crate::files::atomic::{AtomicFile, remove_unfinished_files, write_file};
    pub use crate::files::formats::TensorWriter;
    pub use crate::files::storage::Storage;
    pub use crate::files::tensor::{Element, Tensor, Tensors};
    pub use crate::judge::Evidence;
    pub use crate::measure::kernel::Mismatch;
    pub use crate::measure::{Fault, Gap, Measurements, Position, Profile, Routing, Side};
    pub use crate::pack::pack_with;
    pub use crate::parallel::{cores, for_each_job};
    pub use crate::printing::{printable, token_text};
    pub use crate::read::{
        Inspection, ReadOptions, append, inspect, json_line, open_storage, parse_reply, refuse_overwriting,
        run_from_tensors, run_metadata, spelled_token,
    };
    pub use crate::render::Forms;
    pub use crate::report::checkpoint::CheckpointReport;
    pub use crate::rollouts::{Dump, Keys, RolloutOptions, RolloutReport, rollouts};
    pub use crate::run::{
        Basis, Batch, Logprob, PartialRow, SPELLED_TOKEN_BIT, Scores, Sequence, Start, UNKNOWN_TOKEN,
    };
    pub use crate::waivers::Waivers;
    pub use crate::weights::{Checked, WeightsReport, check_weights};
    pub use crate::wording::flags_as_keywords;
}
