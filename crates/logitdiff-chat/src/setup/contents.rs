//! The parts of a setup, in one form for folders and GGUF files.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use serde_json::Value;

pub struct Setup {
    /// As the user wrote it.
    pub name: String,
    /// None for a GGUF file.
    pub folder: Option<PathBuf>,
    pub tokenizer: Option<TokenizerData>,
    pub templates: Templates,
    pub stops: Stops,
    pub sampling: Sampling,
    pub reads_pictures: bool,
}

#[derive(Default, PartialEq)]
pub struct Templates {
    pub default: Option<String>,
    /// It takes the place of the default where there are tools.
    pub for_tools: Option<String>,
    /// Such as `bos_token`.
    pub variables: BTreeMap<String, String>,
}

#[derive(Default)]
pub struct Stops {
    pub ids: BTreeSet<u32>,
    /// Those that llama.cpp knows by their text, whatever the file says.
    pub by_name: BTreeSet<u32>,
    pub texts: Vec<String>,
}

pub struct TokenizerData {
    pub algorithm: Algorithm,
    pub tokens: BTreeMap<u32, Token>,
    /// Each is two parts with a space between them, the first to be applied first.
    pub merges: Vec<String>,
    /// By id. Only SentencePiece's and Unigram's count.
    pub scores: Vec<f64>,
    pub splitter: Splitter,
    pub ends: Ends,
    /// What `tokenizer_config.json` asks for, which converters go by.
    pub configured_ends: Option<Ends>,
    /// Whether SentencePiece's space is put before a text.
    pub adds_a_space: bool,
    /// Such as "NFC".
    pub normal_form: Option<String>,
    /// The settings of `tokenizer_config.json` by which transformers may change it.
    pub class_settings: Vec<Value>,
}

#[derive(Clone, PartialEq)]
pub enum Algorithm {
    /// Merges over bytes, as in GPT-2.
    BytePairs,
    /// Merges over characters, with ▁ for a space. A GGUF file may hold scores in their place.
    SentencePiece,
    Unigram,
    WordPiece,
    Other(String),
}

pub struct Token {
    pub text: String,
    pub kind: Kind,
    /// Of an added token in a `tokenizer.json`, such as `special` and `lstrip`: those that are set.
    pub flags: BTreeSet<String>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    Ordinary,
    /// It is found in a text as a whole, before that is split.
    Added,
    /// It only fills a row of the embeddings.
    Unused,
}

pub enum Splitter {
    /// llama.cpp's name for it.
    Named(String),
    Stated {
        /// The normaliser, the pre-tokenizer and the model's options, as the file has them.
        steps: Value,
        /// Where the pre-tokenizer comes to cutting by these in turn.
        patterns: Option<Vec<String>>,
    },
}

/// The tokens that are put around a text.
#[derive(Clone, Default, PartialEq)]
pub struct Ends {
    pub opening: Vec<u32>,
    pub closing: Vec<u32>,
}

pub type Sampling = BTreeMap<Setting, f64>;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Setting {
    Temperature,
    TopK,
    TopP,
    MinP,
    RepetitionPenalty,
}

impl Setting {
    pub const ALL: [Self; 5] = [
        Self::Temperature,
        Self::TopK,
        Self::TopP,
        Self::MinP,
        Self::RepetitionPenalty,
    ];

    /// In transformers and vLLM.
    pub fn name(self) -> &'static str {
        self.names()[0]
    }

    /// Also those in llama.cpp, in Ollama and in a GGUF file.
    fn names(self) -> &'static [&'static str] {
        match self {
            Self::Temperature => &["temperature", "temp"],
            Self::TopK => &["top_k"],
            Self::TopP => &["top_p"],
            Self::MinP => &["min_p"],
            Self::RepetitionPenalty => &["repetition_penalty", "repeat_penalty", "penalty_repeat"],
        }
    }

    /// The value that leaves the model's probabilities as they are.
    pub fn neutral(self) -> f64 {
        match self {
            Self::TopK | Self::MinP => 0.0,
            Self::Temperature | Self::TopP | Self::RepetitionPenalty => 1.0,
        }
    }

    /// All that `value_of` gives under any of their names. A top-k of -1 means none, as 0 does.
    pub fn read_all(value_of: impl Fn(&str) -> Option<f64>) -> Sampling {
        let mut sampling = Sampling::new();
        for setting in Self::ALL {
            if let Some(value) = setting.names().iter().find_map(|name| value_of(name)) {
                sampling.insert(setting, value.max(0.0));
            }
        }
        sampling
    }
}

impl TokenizerData {
    pub fn text_of(&self, id: u32) -> String {
        self.tokens
            .get(&id)
            .map_or_else(|| format!("id {id}"), |token| token.text.clone())
    }

    pub fn id_of(&self, text: &str) -> Option<u32> {
        self.tokens
            .iter()
            .find(|(_, token)| token.text == text)
            .map(|(&id, _)| id)
    }

    /// SentencePiece itself, and llama.cpp with it, adds one to each stretch of text between special tokens.
    pub fn adds_a_space_only_once(&self) -> bool {
        let Splitter::Stated { steps, .. } = &self.splitter else {
            return false;
        };
        steps[0]
            .as_array()
            .into_iter()
            .flatten()
            .any(|step| step["prepend_scheme"] == "first")
    }

    pub fn is_added(&self, id: u32) -> bool {
        self.tokens.get(&id).is_some_and(|token| token.kind == Kind::Added)
    }

    pub fn added(&self) -> impl Iterator<Item = (u32, &str)> {
        let added = self.tokens.iter().filter(|(_, token)| token.kind == Kind::Added);
        added.map(|(&id, token)| (id, token.text.as_str()))
    }
}

/// One id or a list of them. Configurations give -1 or null for none.
pub(super) fn ids_in(value: &Value) -> Vec<u32> {
    let values = value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice);
    values
        .iter()
        .filter_map(|id| u32::try_from(id.as_u64()?).ok())
        .collect()
}
