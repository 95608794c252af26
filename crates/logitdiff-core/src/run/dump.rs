//! The activations of one call of a model, as they were stored.

use logitdiff_files::tensor::Tensor;

/// Nothing is assumed about its tensors' names or axes.
#[derive(Clone, Default)]
pub struct Dump {
    /// The scores come last.
    pub tensors: Vec<(String, Tensor)>,
    /// Whether that is the order in which they were computed. Some libraries sort the names as they save.
    pub is_in_order: bool,
    /// The call's tokens were `batch` rows of `length` columns, with their padding.
    pub batch: usize,
    pub length: usize,
    /// Where each of the call's sequences lies among them.
    pub spans: Vec<Span>,
}

#[derive(Clone)]
pub struct Span {
    pub row: usize,
    pub columns: Vec<usize>,
}
