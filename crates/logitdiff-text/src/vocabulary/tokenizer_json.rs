//! Hugging Face's `tokenizer.json`, of which decoding needs the vocabulary, the added tokens and the decoder.

use super::decoder::{Decoder, Place};
use super::table::Vocabulary;
use crate::encoding::json_file;
use crate::error::{Error, Result};
use crate::json::Json;

/// The table has a slot for every id. The largest vocabularies in use have about a million.
const MAX_ID: usize = 1 << 23;

impl Vocabulary {
    /// Reads the contents of a Hugging Face `tokenizer.json`.
    pub fn from_tokenizer_json(contents: &[u8]) -> Result<Self> {
        read(contents)
    }
}

fn read(contents: &[u8]) -> Result<Vocabulary> {
    let file = json_file(contents)?;
    let decoder = Decoder::read(&file["decoder"])?;
    let mut vocabulary = Vocabulary::default();
    let mut add = |spelling: Option<&str>, id: Option<usize>, added: Option<&Json>| {
        let (Some(spelling), Some(id @ ..MAX_ID)) = (spelling, id) else {
            let token = spelling.map_or_else(
                || "a token has no text, or".into(),
                |text| format!("token {text:?} has"),
            );
            return Err(Error::Tokenizer(format!("{token} no id between 0 and {MAX_ID}")));
        };
        let [inside, opening] = [Place::Inside, Place::Opening].map(|place| decoder.bytes(spelling, place));
        // An added token is matched as it is written, so its "é" is a letter and not ByteLevel's name for byte 0xE9.
        let (inside, opening) = if added.is_some() && !spelling.is_ascii() && str::from_utf8(&inside).is_err() {
            (spelling.as_bytes(), spelling.as_bytes())
        } else {
            (&inside[..], &opening[..])
        };
        vocabulary.insert(
            id,
            inside,
            opening,
            added.is_some_and(|token| token["special"].is_true()),
        );
        Ok(())
    };

    let table = &file["model"]["vocab"];
    if table.fields().is_empty() && table.items().is_empty() {
        return Err(Error::Tokenizer(
            "this is not a tokenizer.json, since it has no `model.vocab`".into(),
        ));
    }
    for (spelling, id) in table.fields() {
        add(Some(spelling), id.integer(), None)?;
    }
    // A Unigram model lists [spelling, score] in the order of the ids.
    for (id, pair) in table.items().iter().enumerate() {
        add(pair[0].text(), Some(id), None)?;
    }
    for token in file["added_tokens"].items() {
        add(token["content"].text(), token["id"].integer(), Some(token))?;
    }
    Ok(vocabulary)
}
