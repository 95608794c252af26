//! The prompts of a saved request.

use crate::json::Json;

#[derive(Debug, Clone)]
pub enum Prompt {
    Text(String),
    Ids(Vec<u32>),
}

/// A request is saved as its body, or as an object that holds that under `body`.
pub fn request_body(saved: &Json) -> &Json {
    if saved["body"].fields().is_empty() {
        saved
    } else {
        &saved["body"]
    }
}

/// Where a request's body holds its prompt or its list of prompts. Null for a chat.
pub fn prompt_field(body: &Json) -> &Json {
    body.any_of(&["input_ids", "prompt", "text"])
}

pub fn prompts(body: &Json) -> Vec<Prompt> {
    let field = prompt_field(body);
    match one_prompt(field) {
        Some(prompt) => vec![prompt],
        None => field
            .items()
            .iter()
            .map(one_prompt)
            .collect::<Option<_>>()
            .unwrap_or_default(),
    }
}

fn one_prompt(value: &Json) -> Option<Prompt> {
    match value.text() {
        Some(text) => Some(Prompt::Text(text.into())),
        None => value.integers().map(Prompt::Ids),
    }
}
