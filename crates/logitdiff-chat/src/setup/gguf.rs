//! A GGUF file's keys, with llama.cpp's defaults for those that it lacks.

use std::collections::BTreeMap;
use std::path::Path;

use logitdiff_files::formats::{self, Gguf, Unwrapped};
use logitdiff_files::{Error, Result};
use serde_json::{Map, Value};

use super::contents::{
    Algorithm, Ends, Kind, Setting, Setup, Splitter, Stops, Templates, Token, TokenizerData, ids_in,
};
use super::splitters::implies_a_bos;

/// llama.cpp takes a token with any of these texts for a special one that ends a turn, whatever the file says.
pub const ENDS_BY_NAME: [&str; 21] = [
    "</s>",
    "<EOT>",
    "<end_of_turn>",
    "<end_of_utterance>",
    "<eos>",
    "<turn|>",
    "<|call|>",
    "<|calls|>",
    "<|end_of_text|>",
    "<|endoftext|>",
    "<|end|>",
    "<|eom_id|>",
    "<|eot_id|>",
    "<|eot|>",
    "<|flush|>",
    "<|im_end|>",
    "<|return|>",
    "<|tool_response>",
    "<｜end▁of▁sentence｜>",
    "[EOS]",
    "[EOT]",
];
/// Ollama's own converter writes the last.
const STOP_KEYS: [&str; 4] = ["eos_token_id", "eot_token_id", "eom_token_id", "eos_token_ids"];

impl Setup {
    pub fn of_gguf(path: &Path, name: &str) -> Result<Self> {
        let read = || {
            let file = Unwrapped::new(&logitdiff_files::open(path, true)?)?;
            if !formats::is_gguf(&file.head) {
                return Err(Error::new(
                    "it is no GGUF file",
                    "Give a server's URL, a GGUF file or a model's folder.",
                ));
            }
            Gguf::read_with_tokenizer(&file.source)
        };
        let header = read().map_err(|error| error.in_file(name))?;
        Ok(Self::of_gguf_keys(&Map::from_iter(header.metadata).into(), name))
    }

    pub fn of_gguf_keys(keys: &Value, name: &str) -> Self {
        let tokenizer = tokenizer_of(keys);
        let mut stops = Stops::default();
        for name in STOP_KEYS {
            stops.ids.extend(ids_in(key(keys, name)));
        }
        let mut variables = BTreeMap::new();
        if let Some(tokenizer) = &tokenizer {
            stops
                .by_name
                .extend(ENDS_BY_NAME.iter().filter_map(|text| tokenizer.id_of(text)));
            for name in ["bos_token", "eos_token"] {
                for id in ids_in(key(keys, &format!("{name}_id"))) {
                    variables.insert(name.to_owned(), tokenizer.text_of(id));
                }
            }
        }
        Self {
            name: name.to_owned(),
            folder: None,
            tokenizer,
            templates: Templates {
                default: keys["tokenizer.chat_template"].as_str().map(str::to_owned),
                for_tools: keys["tokenizer.chat_template.tool_use"].as_str().map(str::to_owned),
                variables,
            },
            stops,
            sampling: Setting::read_all(|name| keys[format!("general.sampling.{name}")].as_f64()),
            reads_pictures: false,
        }
    }
}

fn key<'a>(keys: &'a Value, name: &str) -> &'a Value {
    &keys[format!("tokenizer.ggml.{name}")]
}

fn list<'a>(keys: &'a Value, name: &str) -> impl Iterator<Item = &'a Value> {
    key(keys, name).as_array().into_iter().flatten()
}

fn tokenizer_of(keys: &Value) -> Option<TokenizerData> {
    let model = key(keys, "model").as_str()?;
    let algorithm = match model {
        "gpt2" => Algorithm::BytePairs,
        "llama" | "gemma4" => Algorithm::SentencePiece,
        "t5" => Algorithm::Unigram,
        "bert" => Algorithm::WordPiece,
        other => Algorithm::Other(other.to_owned()),
    };
    let mut tokens = BTreeMap::new();
    let kinds = key(keys, "token_type");
    for (text, id) in list(keys, "tokens").zip(0..) {
        let kind = match kinds[id as usize].as_u64() {
            // Unknown, control and user-defined.
            Some(2..=4) => Kind::Added,
            Some(5) => Kind::Unused,
            _ => Kind::Ordinary,
        };
        let (text, flags) = (text.as_str().unwrap_or_default().to_owned(), Default::default());
        tokens.insert(id, Token { text, kind, flags });
    }
    let splitter = key(keys, "pre").as_str().unwrap_or("default");
    let flag = |name: &str, default: bool| key(keys, name).as_bool().unwrap_or(default);
    let id = |name: &str, is_added: bool| if is_added { ids_in(key(keys, name)) } else { Vec::new() };
    let ends = match model {
        // The key is misspelt in the format.
        "bert" => Ends {
            opening: [id("bos_token_id", true), id("cls_token_id", true)]
                .concat()
                .into_iter()
                .take(1)
                .collect(),
            closing: id("seperator_token_id", true),
        },
        _ => Ends {
            opening: id(
                "bos_token_id",
                flag("add_bos_token", model == "llama" || implies_a_bos(splitter)),
            ),
            closing: id("eos_token_id", flag("add_eos_token", model == "t5")),
        },
    };
    (!tokens.is_empty()).then(|| TokenizerData {
        algorithm,
        tokens,
        merges: list(keys, "merges")
            .filter_map(Value::as_str)
            .map(str::to_owned)
            .collect(),
        scores: list(keys, "scores").filter_map(Value::as_f64).collect(),
        splitter: Splitter::Named(splitter.to_owned()),
        ends,
        configured_ends: None,
        adds_a_space: flag("add_space_prefix", model == "llama"),
        normal_form: None,
        class_settings: Vec::new(),
    })
}
