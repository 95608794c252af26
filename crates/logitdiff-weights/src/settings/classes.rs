//! The defaults of transformers' classes. `scripts/list-class-defaults` writes the table.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use serde::Deserialize;
use serde_json::{Map, Value};

pub type Values = Map<String, Value>;

#[derive(Clone, Default, Deserialize)]
pub struct Class {
    pub fixed: Values,
    /// What the class works out from other settings. For a few it holds the usual result, and otherwise null.
    pub derived: Values,
}

static CLASSES: LazyLock<BTreeMap<String, Class>> = LazyLock::new(|| {
    serde_json::from_str(include_str!("class_defaults.json")).expect("every test of settings reads this table")
});

/// For a model that also sees or hears, it is the class of its language model.
pub fn class_of(model_type: &str) -> Option<Class> {
    CLASSES
        .get(model_type)
        .or(CLASSES.get(&format!("{model_type}_text")))
        .cloned()
}
