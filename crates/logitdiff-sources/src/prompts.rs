//! What a model or a server is given to score: the built-in prompts, a user's file, or another run's tokens.

use std::path::{Path, PathBuf};

use logitdiff_core::internal::token_ids;
use logitdiff_core::{Error, Result, Run};
use logitdiff_files::{Flag, message};
use serde::{Deserialize, Serialize};
use serde_json::Value;

const PROMPTS: Flag = Flag::named("prompts");
pub const LONG_PROMPT: Flag = Flag::switch("long-prompt");

const BUILT_IN: &str = include_str!("prompts.json");
const KEYS: [&str; 4] = ["tokens", "input_ids", "prompt", "text"];
const LAYOUTS: &str =
    r#"Give a prompt on each line of a text file, or JSON: strings, lists of ids or {"prompt": ...} objects."#;

#[derive(Clone, Hash, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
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

/// What the user gave to score, where no run says which tokens to score.
#[derive(Clone, Default)]
pub enum Prompts {
    #[default]
    BuiltIn,
    /// The built-in ones, and one that passes each length at which the model changes its ways.
    WithALongOne,
    File(PathBuf),
    /// Python's `input_ids`, which also serve as the tokens of runs in memory.
    TokenIds(Vec<Vec<u32>>),
}

/// The sequences of one request.
#[derive(Clone)]
pub struct Sequences {
    pub(crate) tasks: Vec<Task>,
    origin: Origin,
}

#[derive(Clone, Copy, PartialEq)]
enum Origin {
    BuiltIn,
    /// A model adds that one as it turns them into tokens.
    BuiltInWithoutTheLongOne,
    User,
    AnotherRun,
}

impl Prompts {
    pub fn new(file: Option<PathBuf>, with_a_long_one: bool) -> Result<Self> {
        match (file, with_a_long_one) {
            (None, false) => Ok(Self::BuiltIn),
            (None, true) => Ok(Self::WithALongOne),
            (Some(file), false) => Ok(Self::File(file)),
            (Some(_), true) => Err(Error::usage(
                message!(
                    "{} adds to the built-in prompts, and {} replaces them",
                    LONG_PROMPT,
                    PROMPTS
                ),
                "Give only one of them.",
            )),
        }
    }

    /// The flag that asked for them, unless they are the default or came as token ids.
    pub(crate) fn flag(&self) -> Option<Flag> {
        match self {
            Self::File(_) => Some(PROMPTS),
            Self::WithALongOne => Some(LONG_PROMPT),
            Self::BuiltIn | Self::TokenIds(_) => None,
        }
    }

    /// A model's own file of prompts takes the place of the built-in ones.
    pub(crate) fn read_or(&self, models_own: Option<PathBuf>) -> Result<Sequences> {
        match (self, models_own) {
            (Self::BuiltIn | Self::WithALongOne, Some(file)) => Self::File(file).read(),
            _ => self.read(),
        }
    }

    pub fn file(&self) -> Option<&PathBuf> {
        if let Self::File(path) = self { Some(path) } else { None }
    }

    pub(crate) fn read(&self) -> Result<Sequences> {
        let (tasks, origin) = match self {
            Self::BuiltIn => (read(None)?, Origin::BuiltIn),
            Self::WithALongOne => (read(None)?, Origin::BuiltInWithoutTheLongOne),
            Self::File(path) => (read(Some(path))?, Origin::User),
            Self::TokenIds(ids) => (tasks_of(ids.clone()), Origin::User),
        };
        Ok(Sequences { tasks, origin })
    }
}

impl Sequences {
    /// The sequences of `run`, which must name every token by its id, unless its model read sound or pictures.
    pub(crate) fn of_run(run: &Run) -> Result<Self> {
        let reads_a_signal = run.batches.first().is_some_and(|batch| batch.has_signal);
        let mut tasks = match token_ids(run) {
            Ok(ids) => tasks_of(ids),
            Err(_) if reads_a_signal => Vec::new(),
            Err(_) => {
                let cause = "it does not hold the id of every token, so nothing else can score the same ones";
                let next_step = message!(
                    "Save `input_ids` or `tokens` with it, or give the prompts that made it with {}.",
                    PROMPTS
                );
                return Err(Error::new(cause, next_step).in_file(&run.name));
            }
        };
        for (task, sequence) in tasks.iter_mut().zip(&run.sequences) {
            task.generated_from = sequence.generated_from;
        }
        Ok(Self {
            tasks,
            origin: Origin::AnotherRun,
        })
    }

    /// The same, once a run has been made of them. They must then be scored exactly as they are.
    pub(crate) fn fixed(self) -> Self {
        Self {
            origin: Origin::AnotherRun,
            ..self
        }
    }

    /// Whether a server may cut them to its context, and generate after them.
    pub(crate) fn are_prompts(&self) -> bool {
        self.origin != Origin::AnotherRun
    }

    pub(crate) fn are_built_in(&self) -> bool {
        self.origin == Origin::BuiltIn || self.lack_a_long_one()
    }

    pub(crate) fn lack_a_long_one(&self) -> bool {
        self.origin == Origin::BuiltInWithoutTheLongOne
    }

    pub(crate) fn prompts(&self) -> Vec<Prompt> {
        self.tasks.iter().map(|task| task.prompt.clone()).collect()
    }

    /// None while any of them is still text.
    pub fn token_ids(&self) -> Option<Vec<&[u32]>> {
        self.tasks.iter().map(|task| task.prompt.ids()).collect()
    }

    pub(crate) fn with_token_ids(&self, ids: Vec<Vec<u32>>) -> Self {
        Self {
            tasks: tasks_of(ids),
            origin: if self.are_built_in() {
                Origin::BuiltIn
            } else {
                self.origin
            },
        }
    }
}

pub fn needs_a_model() -> Error {
    let cause = message!(
        "{} takes its length from a model's settings, and no side has any",
        LONG_PROMPT
    );
    Error::usage(
        cause,
        "Give one side as hf:MODEL, or add ,tokenizer=MODEL to a server's URL.",
    )
}

fn tasks_of(sequences: Vec<Vec<u32>>) -> Vec<Task> {
    let mut tasks = Vec::new();
    for ids in sequences {
        tasks.push(Task {
            prompt: Prompt::Ids(ids),
            generated_from: None,
        });
    }
    tasks
}

/// The prompts of `file`, or the built-in ones.
fn read(file: Option<&Path>) -> Result<Vec<Task>> {
    let Some(path) = file else { return parse(BUILT_IN, true) };
    let named = |error: Error| error.in_file(path.display());
    let bytes = std::fs::read(path).map_err(|error| {
        named(Error::io(
            error.to_string(),
            message!("Check the path given to {}.", PROMPTS),
        ))
    })?;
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
    // Old Mac programs and some spreadsheets end a line with a bare carriage return.
    let each_line = text.lines().flat_map(|line| line.split('\r'));
    let filled = (1..).zip(each_line).filter(|(_, line)| !line.trim().is_empty());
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
        assert_eq!(read("a.txt", "one\rtwo\r"), Ok(json!(["one", "two"])));
        assert_eq!(read("a.jsonl", "[1]\r[2]\r"), Ok(json!([[1], [2]])));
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
