//! A comparison whose answer is known.

use logitdiff_core::Precision;
use logitdiff_core::internal::Measurements;
use serde::{Deserialize, Serialize};

#[derive(Clone, Serialize, Deserialize)]
pub struct Case {
    /// The zoo, and how much of its runs was kept.
    pub set: String,
    pub truth: Truth,
    pub measurements: Measurements,
}

/// The keys are those of a zoo's index.
#[derive(Clone, Serialize, Deserialize)]
pub struct Truth {
    pub name: String,
    pub precision: Precision,
    pub answer: Answer,
    pub pattern: Option<String>,
    pub first_position: Option<u32>,
    pub layer: Option<usize>,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Answer {
    Noise,
    Bug,
    /// Quantised, and so neither.
    Lossy,
}
