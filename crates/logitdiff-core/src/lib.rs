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
mod run;

mod read;

mod align;

mod measure;

mod judge;

mod selection;

mod floor;

mod routing;

mod verdict;

mod explain;

mod report;

mod render;

mod ops;

// The entry points.
mod compare;
mod diagnosed;
mod excerpt;
mod outcome;
mod pack;
mod waivers;

// What every stage may use.
mod control;
mod limits;
mod memory;
mod options;
mod parallel;
mod precision;
mod stats;
mod wording;

pub use compare::compare;
pub use explain::Pattern;
pub use logitdiff_files::{Error, ErrorKind, Result};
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
    pub use crate::control::{Control, Progress};
    pub use crate::diagnosed::{diagnose_between_dumps, diagnosed};
    pub use crate::excerpt::{excerpts, state_rows, token_ids};
    pub use crate::measure::kernel::Mismatch;
    pub use crate::measure::{Fault, Gap, Measurements, Position, Profile, Routing, RowFigures, gap_between};
    pub use crate::ops::wrong_places;
    pub use crate::pack::pack_with;
    pub use crate::read::{
        ReadOptions, VECTORS, append, field_aliases, inspect, json_line, open_storage, parse_reply, refuse_overwriting,
        run_from_tensors, run_metadata, spelled_token,
    };
    pub use crate::report::checkpoint::CheckpointReport;
    pub use crate::report::diagnosis::Diagnosis;
    pub use crate::report::sampled::skew_in_words;
    pub use crate::run::{
        Basis, Batch, Dump, GREEDY_TOKENS, Logprob, OwnState, PartialRow, SPELLED_TOKEN_BIT, Scores, Sequence, Start,
        UNKNOWN_TOKEN, is_named_as_a_copy, is_named_as_an_input, layer_in_name, name_in_any_layer,
    };
    pub use crate::waivers::Waivers;

    pub mod judge {
        pub use crate::judge::{
            Evidence, Judgement, Logprobs, Place, Point, Reading, Sample, Skew, SkewCause, Skewed, Test, TestSettings,
            judge, tail_reach, test_sampled,
        };
    }

    pub mod locate {
        pub use crate::explain::{CleanErrors, ColumnUnit, Distances, best_place, find_step, match_in, shifts_within};
    }

    pub mod screening {
        pub use crate::measure::{Levels, PassageSigns, Totals, choose_passages, cut_into_passages};
    }

    pub mod limits {
        pub use crate::limits::{
            CLEAR_STEP, CORRELATED_POSITIONS, FEW_POSITIONS, FEWEST_MATCHED_LOGPROBS, FEWEST_MATCHED_ROWS, FP32_ROOM,
            LARGEST_PADDING_SHARE, LIKELY_SURPRISE, LOWEST_OWN_LEVEL, MARGINS, MEASURED, NEAR_CERTAIN_REST,
            OWN_STRETCH_ROOM, RARE_SURPRISE, SHORTEST_STRETCH, SPIKE_CHANCES, UNRELATED_NATS, USUAL_SPREAD, WILD_NATS,
            WRONG_FROM_THE_START, typical_error,
        };
    }

    pub mod parallel {
        pub use crate::parallel::{cores, for_each_job, map_jobs};
    }

    pub mod render {
        pub use crate::render::{Forms, html, junit, outline};
    }

    pub mod stats {
        pub use crate::stats::{Tally, best_split, max, mean, median, quantile};
    }

    pub mod wording {
        pub use crate::wording::{count, doubt_sentence, listed, number, percent, times};
    }
}
