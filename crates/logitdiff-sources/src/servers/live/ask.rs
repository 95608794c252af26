//! One request, whatever the engine.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::prompts::Prompt;

pub struct Ask {
    pub(super) prompt: Prompt,
    pub generate: usize,
    pub sampling: Sampling,
    /// Whether the prompt's own rows are wanted too.
    pub scores_prompt: bool,
    /// With a salt that no other request has, nothing may come from the cache.
    pub salt: Option<String>,
    /// Its place among the server's adapters.
    pub adapter: Option<usize>,
    pub streams: bool,
    /// Whether it must go on past an end token, even on an engine that forbids that token to do so.
    pub must_go_on: bool,
}

/// The default is greedy.
#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Sampling {
    pub temperature: f64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub top_k: Option<usize>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub top_p: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub min_p: Option<f64>,
    /// Both the presence and the frequency penalty.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub penalty: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub seed: Option<u32>,
}

/// A request as it is sent.
#[derive(Clone)]
pub struct Wire {
    pub path: &'static str,
    pub body: Value,
}

impl Ask {
    pub fn of_ids(ids: Vec<u32>, generate: usize) -> Self {
        Self::new(Prompt::Ids(ids), generate)
    }

    pub fn of_text(text: String, generate: usize) -> Self {
        Self::new(Prompt::Text(text), generate)
    }

    fn new(prompt: Prompt, generate: usize) -> Self {
        Self {
            prompt,
            generate,
            sampling: Sampling::default(),
            scores_prompt: false,
            salt: None,
            adapter: None,
            streams: false,
            must_go_on: false,
        }
    }
}
