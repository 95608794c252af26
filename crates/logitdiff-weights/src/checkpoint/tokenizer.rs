//! What a checkpoint's tokenizer says of its embeddings.

use std::path::Path;

use logitdiff_files::Result;
use logitdiff_files::model_files::read_json_as;
use serde::Deserialize;
use serde_json::Value;

#[derive(Deserialize)]
struct Tokenizer {
    model: TokenizerModel,
    #[serde(default)]
    added_tokens: Vec<AddedToken>,
}

#[derive(Deserialize)]
struct TokenizerModel {
    vocab: Value,
}

#[derive(Deserialize)]
struct AddedToken {
    id: usize,
    content: String,
}

/// How many rows of the embeddings a text can reach, by a `tokenizer.json`. A model for text alone needs none for the
/// tokens that stand in for an image or a sound.
pub fn count_text_tokens(path: &Path) -> Result<usize> {
    let tokenizer: Tokenizer = read_json_as(path)?;
    let mut count = match &tokenizer.model.vocab {
        Value::Object(tokens) => tokens.len(),
        Value::Array(tokens) => tokens.len(),
        _ => 0,
    };
    for token in tokenizer.added_tokens {
        if !token.content.contains("image") && !token.content.contains("audio") {
            count = count.max(token.id.saturating_add(1));
        }
    }
    Ok(count)
}
