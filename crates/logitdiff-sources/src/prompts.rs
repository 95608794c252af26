//! What a model or a server is given to score: the built-in prompts, a user's file, or another run's tokens.

use std::path::Path;

use logitdiff_core::internal::token_ids;
use logitdiff_core::{Error, Result, Run};
use serde::{Deserialize, Serialize};
use serde_json::Value;

/// A published crate holds only its own folder, so the Python package has a copy, which a test keeps equal.
const BUILT_IN: &str = include_str!("prompts.json");
const KEYS: [&str; 4] = ["tokens", "input_ids", "prompt", "text"];
const LAYOUTS: &str =
    r#"Give a prompt on each line of a text file, or JSON: strings, lists of ids or {"prompt": ...} objects."#;

#[derive(Clone, Hash, Serialize, Deserialize)]
#[serde(untagged)]
pub enum Prompt {
    Text(String),
    Ids(Vec<u32>),
}

/// One sequence to score.
#[derive(Clone, Hash)]
pub struct Task {
    pub prompt: Prompt,
    /// The index of the first token that the other run generated.
    pub generated_from: Option<usize>,
}

impl Prompt {
    pub fn ids(&self) -> Option<&[u32]> {
        if let Self::Ids(ids) = self { Some(ids) } else { None }
    }

    /// The number of tokens, or for text a rough guess at it.
    pub fn size(&self) -> usize {
        match self {
            Self::Text(text) => text.len().div_ceil(4),
            Self::Ids(ids) => ids.len(),
        }
    }
}

/// The prompts of `file`, or the built-in ones.
pub fn read(file: Option<&Path>) -> Result<Vec<Task>> {
    let Some(path) = file else { return parse(BUILT_IN, true) };
    let named = |error: Error| error.in_file(path.display());
    let bytes = std::fs::read(path)
        .map_err(|error| named(Error::io(error.to_string(), "Check the path given to --prompts.")))?;
    let text = str::from_utf8(&bytes).map_err(|error| {
        named(Error::new(
            format!("byte {} is not UTF-8", error.valid_up_to()),
            "Save the prompts as UTF-8 text.",
        ))
    })?;
    let extension = path.extension().unwrap_or_default().to_string_lossy().to_lowercase();
    parse(
        text.trim_start_matches('\u{feff}'),
        ["json", "jsonl", "ndjson"].contains(&&*extension),
    )
    .map_err(named)
}

fn parse(text: &str, is_json: bool) -> Result<Vec<Task>> {
    let entries: Vec<(String, Value)> = match serde_json::from_str(text) {
        Ok(Value::Array(items)) if !items.first().is_some_and(Value::is_number) => items
            .into_iter()
            .enumerate()
            .map(|(index, item)| (format!("prompt {index}"), item))
            .collect(),
        Ok(one @ (Value::Array(_) | Value::Object(_))) => vec![("prompt 0".into(), one)],
        _ => lines(text, is_json || text.trim_start().starts_with("{\""))?,
    };
    if entries.is_empty() {
        return Err(Error::new("the file holds no prompt", LAYOUTS));
    }
    let tasks = entries.iter().map(|(place, entry)| {
        let mut values = KEYS.iter().map(|key| &entry[key]).chain([entry]);
        let prompt = values.find_map(|value| Prompt::deserialize(value).ok().filter(|prompt| prompt.size() > 0));
        let prompt = prompt.ok_or_else(|| Error::new("this is neither text nor token ids", LAYOUTS).at(place))?;
        Ok(Task {
            prompt,
            generated_from: None,
        })
    });
    tasks.collect()
}

fn lines(text: &str, is_json: bool) -> Result<Vec<(String, Value)>> {
    let filled = (1..).zip(text.lines()).filter(|(_, line)| !line.trim().is_empty());
    let entries = filled.map(|(number, line)| {
        let place = format!("line {number}");
        let entry = if is_json {
            serde_json::from_str(line)
        } else {
            Ok(line.into())
        };
        let entry = entry
            .map_err(|error| Error::new(format!("not valid JSON at column {}", error.column()), LAYOUTS).at(&place))?;
        Ok((place, entry))
    });
    entries.collect()
}

/// The sequences of `run`, if it names every token by its id.
pub fn like(run: &Run) -> Option<Vec<Task>> {
    let sequences = token_ids(run).ok()?.into_iter().zip(&run.sequences);
    Some(
        sequences
            .map(|(ids, sequence)| Task {
                prompt: Prompt::Ids(ids),
                generated_from: sequence.generated_from,
            })
            .collect(),
    )
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    fn read(name: &str, contents: &str) -> Result<Value, String> {
        let folder = tempfile::tempdir().unwrap();
        std::fs::write(folder.path().join(name), contents).unwrap();
        let tasks = super::read(Some(&folder.path().join(name))).map_err(|error| error.to_string())?;
        Ok(tasks.iter().map(|task| json!(task.prompt)).collect())
    }

    #[test]
    fn every_layout() {
        assert_eq!(
            read("a.txt", "\u{feff}one\r\n\r\n[two] é\r\n"),
            Ok(json!(["one", "[two] é"]))
        );
        assert_eq!(read("a.txt", "42"), Ok(json!(["42"])));
        assert_eq!(read("a.json", "[\n \"one\",\n [1, 2]\n]"), Ok(json!(["one", [1, 2]])));
        assert_eq!(read("a.jsonl", "[1, 2]\n"), Ok(json!([[1, 2]])));
        let records = "{\"prompt\": \"one\", \"id\": 3}\n\n{\"prompt\": \"x\", \"tokens\": [4]}";
        assert_eq!(read("a.JSONL", records), Ok(json!(["one", [4]])));
    }

    #[test]
    fn bad_files_name_the_place() {
        for (contents, cause) in [
            ("\n", "no prompt"),
            ("\"a\"\n{\"b", "line 2: not valid JSON"),
            ("\"a\"\n{}", "line 2: this is neither"),
        ] {
            assert!(read("a.jsonl", contents).unwrap_err().contains(cause), "{cause}");
        }
    }
}
