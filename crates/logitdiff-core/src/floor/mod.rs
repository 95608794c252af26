//! Sets the noise to expect beside each measured error, which makes the sample that the judge takes.
//!
//! The noise is a baseline's, or else what the precision implies.

mod baseline;
mod inference;
mod logits;
mod model;
mod points;
mod states;

pub use baseline::{NoisyBaseline, is_coarser_than};
pub use inference::{Inference, PrecisionSource, infer_precision};
pub use logits::{Floor, assumed_sample, baseline_sample};
pub use states::state_sample;
