//! The data in a `tokenizer.json`.

use std::collections::BTreeMap;
use std::path::Path;

use logitdiff_files::Result;
use logitdiff_files::model_files::read_json_as;
use serde::Deserialize;
use serde_json::{Value, json};

use super::contents::{Algorithm, Ends, Kind, Splitter, Token, TokenizerData, ids_in};
use super::splitters::{ONE_DIGIT, WORDS_OF_GPT2};

#[derive(Deserialize)]
struct File {
    model: Model,
    #[serde(default)]
    added_tokens: Vec<AddedToken>,
    #[serde(default)]
    normalizer: Value,
    #[serde(default)]
    pre_tokenizer: Value,
    #[serde(default)]
    post_processor: Value,
}

#[derive(Deserialize)]
struct Model {
    vocab: Vocabulary,
    merges: Option<Vec<Merge>>,
    #[serde(flatten)]
    options: BTreeMap<String, Value>,
}

#[derive(Deserialize)]
#[serde(untagged)]
enum Vocabulary {
    Ids(BTreeMap<String, u32>),
    Scored(Vec<(String, f64)>),
}

#[derive(Deserialize)]
#[serde(untagged)]
enum Merge {
    Joined(String),
    Pair(String, String),
}

#[derive(Deserialize)]
struct AddedToken {
    id: u32,
    content: String,
    #[serde(flatten)]
    flags: BTreeMap<String, Value>,
}

pub fn read(path: &Path) -> Result<TokenizerData> {
    let file: File = read_json_as(path)?;
    let steps = [steps_in(&file.normalizer), steps_in(&file.pre_tokenizer)].concat();
    let has_step = |kind: &str| steps.iter().any(|step| step["type"] == kind);
    let algorithm = match (&file.model.vocab, &file.model.merges) {
        (Vocabulary::Scored(_), _) => Algorithm::Unigram,
        (_, Some(_)) if has_step("ByteLevel") => Algorithm::BytePairs,
        (_, Some(_)) => Algorithm::SentencePiece,
        _ if file.model.options.contains_key("max_input_chars_per_word") => Algorithm::WordPiece,
        _ => Algorithm::Other("whole words".to_owned()),
    };
    let is_set = |value: &Value| !(value.is_null() || *value == false || *value == "");
    let mut options = file.model.options;
    // Newer versions write out the type, and the options that are off.
    options.retain(|key, value| is_set(value) && key != "type");

    let (entries, scores): (Vec<(String, u32)>, Vec<f64>) = match file.model.vocab {
        Vocabulary::Ids(ids) => (ids.into_iter().collect(), Vec::new()),
        Vocabulary::Scored(list) => list
            .into_iter()
            .zip(0..)
            .map(|((text, score), id)| ((text, id), score))
            .unzip(),
    };
    let mut tokens = BTreeMap::new();
    for (text, id) in entries {
        let (kind, flags) = (Kind::Ordinary, Default::default());
        tokens.insert(id, Token { text, kind, flags });
    }
    for AddedToken {
        id,
        content: text,
        flags,
    } in file.added_tokens
    {
        let flags = flags
            .into_iter()
            .filter(|(_, value)| *value == true)
            .map(|(name, _)| name);
        let (kind, flags) = (Kind::Added, flags.collect());
        tokens.insert(id, Token { text, kind, flags });
    }
    let mut kinds = steps.iter().filter_map(|step| step["type"].as_str());
    Ok(TokenizerData {
        algorithm,
        tokens,
        merges: file.model.merges.into_iter().flatten().map(Merge::joined).collect(),
        scores,
        splitter: Splitter::Stated {
            patterns: patterns_of(&file.pre_tokenizer),
            steps: json!([steps.iter().map(without_offsets).collect::<Value>(), options]),
        },
        ends: ends_of(&file.post_processor),
        configured_ends: None,
        adds_a_space: steps.iter().any(adds_a_space),
        normal_form: kinds.find(|kind| kind.starts_with("NF")).map(str::to_owned),
        class_settings: Vec::new(),
    })
}

impl Merge {
    /// A space inside a part is spelled as a GGUF file spells it.
    fn joined(self) -> String {
        match self {
            Self::Joined(text) => text,
            Self::Pair(left, right) => format!("{} {}", left.replace(' ', "Ġ"), right.replace(' ', "Ġ")),
        }
    }
}

/// The steps of a sequence, or the only one.
fn steps_in(stage: &Value) -> Vec<&Value> {
    match ["normalizers", "pretokenizers", "processors"]
        .iter()
        .find_map(|key| stage[key].as_array())
    {
        Some(steps) => steps.iter().flat_map(steps_in).collect(),
        None if stage.is_null() => Vec::new(),
        None => vec![stage],
    }
}

fn without_offsets(step: &&Value) -> Value {
    let mut step = (*step).clone();
    step.as_object_mut().map(|fields| fields.remove("trim_offsets"));
    step
}

fn adds_a_space(step: &&Value) -> bool {
    let is_off = step["prepend_scheme"] == "never" || step["add_prefix_space"] == false;
    step["type"] == "Prepend" || (step["type"] == "Metaspace" && !is_off)
}

fn patterns_of(pre_tokenizer: &Value) -> Option<Vec<String>> {
    let mut patterns = Vec::new();
    for step in steps_in(pre_tokenizer) {
        match step["type"].as_str()? {
            "Split" if step["behavior"] == "Isolated" => patterns.push(step["pattern"]["Regex"].as_str()?),
            "Digits" if step["individual_digits"] == true => patterns.push(ONE_DIGIT),
            "ByteLevel" if step["add_prefix_space"] == true => return None,
            "ByteLevel" if step["use_regex"] == false => {}
            "ByteLevel" => patterns.push(WORDS_OF_GPT2),
            _ => return None,
        }
    }
    Some(patterns.into_iter().map(str::to_owned).collect())
}

fn ends_of(post_processor: &Value) -> Ends {
    let mut ends = Ends::default();
    for step in steps_in(post_processor) {
        // BERT's and RoBERTa's give each as a text and its id.
        ends.opening.extend(ids_in(&step["cls"]));
        ends.closing.extend(ids_in(&step["sep"]));
        let mut end = &mut ends.opening;
        for piece in step["single"].as_array().into_iter().flatten() {
            match piece["SpecialToken"]["id"].as_str() {
                Some(name) => end.extend(ids_in(&step["special_tokens"][name]["ids"])),
                None => end = &mut ends.closing,
            }
        }
    }
    ends
}
