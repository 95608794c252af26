//! What a model was given and what was kept of it, for a reference that must be run in the same way.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::dump::Dump;
use logitdiff_files::tensor::Tensor;

/// One call of a model, as it was saved.
#[derive(Clone, Default)]
pub struct Batch {
    /// The name of the tensor that was taken as the scores.
    pub scores: String,
    /// Whether that has no axis of positions.
    pub is_pooled: bool,
    /// Whether the model read audio, an image or vectors, and so may have had no tokens.
    pub has_signal: bool,
    /// Every tensor that could be an argument of the model, with its padding.
    pub inputs: BTreeMap<String, Tensor>,
    /// The place of its first sequence among the run's.
    pub first_sequence: usize,
    /// None unless it has activations beside its scores.
    pub dump: Option<Arc<Dump>>,
}
