//! Tensors by name.

use std::collections::BTreeMap;

use super::view::Tensor;

/// The tensors of one file or one batch of arrays, and the texts stored beside them.
#[derive(Clone, Default)]
pub struct Tensors {
    pub views: BTreeMap<String, Tensor>,
    pub metadata: BTreeMap<String, String>,
}

impl Tensors {
    /// The name of an array that was saved by itself.
    pub(crate) const UNNAMED: &str = "";

    pub(crate) fn unnamed(tensor: Tensor) -> Self {
        Self { views: [(Self::UNNAMED.to_owned(), tensor)].into(), metadata: BTreeMap::new() }
    }
}
