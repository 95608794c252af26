//! Tensors by name.

use std::collections::BTreeMap;

use super::view::Tensor;

/// The tensors of one file or one batch of arrays, and the texts stored beside them.
#[derive(Clone, Default)]
pub struct Tensors {
    pub views: BTreeMap<String, Tensor>,
    pub metadata: BTreeMap<String, String>,
    /// Their names as they were stored, where the format keeps an order.
    pub order: Vec<String>,
}

impl Tensors {
    /// The name of an array that was saved by itself.
    pub const UNNAMED: &str = "";

    /// Adds a tensor after those that are there.
    pub fn push(&mut self, name: String, tensor: Tensor) {
        self.order.push(name.clone());
        self.views.insert(name, tensor);
    }

    pub fn unnamed(tensor: Tensor) -> Self {
        Self {
            views: [(Self::UNNAMED.to_owned(), tensor)].into(),
            ..Self::default()
        }
    }
}
