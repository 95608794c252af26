//! A model's folder, read in the order in which transformers lets its files override each other.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;

use logitdiff_files::model_files::{read_json, read_json_as};
use logitdiff_files::{Error, Result};
use serde_json::Value;

use super::contents::{Ends, Setting, Setup, Stops, Templates, TokenizerData, ids_in};
use super::tokenizer_json;

/// All that a check reads, here or through transformers, as patterns.
pub const FILES: [&str; 14] = [
    "config.json",
    "generation_config.json",
    "tokenizer.json",
    "tokenizer.model",
    "tokenizer_config.json",
    "special_tokens_map.json",
    "added_tokens.json",
    "vocab.*",
    "merges.txt",
    "chat_template.*",
    "additional_chat_templates/*",
    "processor_config.json",
    "preprocessor_config.json",
    "video_preprocessor_config.json",
];
/// The largest templates in use have about 30 KB.
const MOST_TEMPLATE_BYTES: u64 = 1 << 20;
const CLASS_SETTINGS: [&str; 6] = [
    "tokenizer_class",
    "legacy",
    "add_prefix_space",
    "do_lower_case",
    "split_special_tokens",
    "added_tokens_decoder",
];

impl Setup {
    pub fn of_folder(folder: &Path, name: &str) -> Result<Self> {
        let config = optional(folder, "config.json", read_json)?.unwrap_or_default();
        let generation = optional(folder, "generation_config.json", read_generation_config)?;
        let settings: Value = optional(folder, "tokenizer_config.json", read_json_as)?.unwrap_or_default();
        let templates = templates_of(folder, &settings)?;
        let mut tokenizer = optional(folder, "tokenizer.json", tokenizer_json::read)?;
        let of_text = config.get("text_config").unwrap_or(&config);
        let mut stops = BTreeSet::new();
        for source in generation.iter().chain([&config, of_text]) {
            if stops.is_empty() {
                stops.extend(ids_in(&source["eos_token_id"]));
            }
        }
        if let Some(tokenizer) = &mut tokenizer {
            // A token without a row in the embeddings is none that the model can read.
            let rows = of_text["vocab_size"].as_u64().unwrap_or(u64::MAX);
            tokenizer.tokens.retain(|&id, _| u64::from(id) < rows);
            tokenizer.configured_ends = configured_ends(tokenizer, &settings, &templates);
            tokenizer.class_settings = CLASS_SETTINGS.map(|key| settings[key].clone()).into();
            if stops.is_empty() {
                stops.extend(
                    templates
                        .variables
                        .get("eos_token")
                        .and_then(|text| tokenizer.id_of(text)),
                );
            }
        }
        let has_processor =
            ["processor_config.json", "preprocessor_config.json"].map(|file| folder.join(file).is_file());
        Ok(Self {
            name: name.to_owned(),
            folder: Some(folder.to_owned()),
            tokenizer,
            templates,
            stops: Stops {
                ids: stops,
                ..Stops::default()
            },
            sampling: Setting::read_all(|name| generation.as_ref().unwrap_or(&config)[name].as_f64()),
            reads_pictures: config["vision_config"].is_object() && has_processor.contains(&true),
        })
    }
}

fn optional<T>(folder: &Path, name: &str, read: impl Fn(&Path) -> Result<T>) -> Result<Option<T>> {
    let path = folder.join(name);
    // A link into the hub's cache that leads nowhere is a damaged file, and not a missing one.
    path.symlink_metadata().is_ok().then(|| read(&path)).transpose()
}

fn read_generation_config(path: &Path) -> Result<Value> {
    let config = read_json(path)?;
    for key in Setting::ALL.map(Setting::name).into_iter().chain(["eos_token_id"]) {
        let values = config[key]
            .as_array()
            .map_or(std::slice::from_ref(&config[key]), Vec::as_slice);
        if let Some(value) = values.iter().find(|value| !value.is_null() && !value.is_number()) {
            let error = Error::new(format!("{value} is no number"), "Write a number, without quotes.");
            return Err(error.at(key).in_file(path.display()));
        }
    }
    Ok(config)
}

fn templates_of(folder: &Path, settings: &Value) -> Result<Templates> {
    let of_processor: Value = optional(folder, "chat_template.json", read_json_as)?.unwrap_or_default();
    let listed = of_processor.get("chat_template").unwrap_or(&settings["chat_template"]);
    let named = |name: &str| {
        let entry = listed.as_array()?.iter().find(|entry| entry["name"] == name)?;
        entry["template"].as_str().map(str::to_owned)
    };
    let mut templates = Templates {
        default: optional(folder, "chat_template.jinja", read_template)?,
        for_tools: optional(folder, "additional_chat_templates/tool_use.jinja", read_template)?,
        variables: BTreeMap::new(),
    };
    if templates.default.is_none() {
        templates.default = listed.as_str().map(str::to_owned).or(named("default"));
        templates.for_tools = named("tool_use");
    }
    // transformers reads that older file only where the tokenizer's own settings predate it.
    let mut older = Value::Null;
    if settings.get("added_tokens_decoder").is_none() {
        older = optional(folder, "special_tokens_map.json", read_json_as)?.unwrap_or_default();
    }
    for source in [settings, &settings["extra_special_tokens"], &older] {
        for (key, value) in source.as_object().into_iter().flatten() {
            if let Some(text) = value.as_str().or(value["content"].as_str())
                && key.ends_with("_token")
            {
                templates.variables.insert(key.clone(), text.to_owned());
            }
        }
    }
    Ok(templates)
}

fn read_template(path: &Path) -> Result<String> {
    let failed = |cause: String| Error::new(cause, "Give the template as UTF-8 text.").in_file(path.display());
    if fs::metadata(path).is_ok_and(|file| file.len() > MOST_TEMPLATE_BYTES) {
        return Err(failed("it has over 1 MiB, too much for a chat template".to_owned()));
    }
    fs::read_to_string(path).map_err(|error| failed(error.to_string()))
}

fn configured_ends(tokenizer: &TokenizerData, settings: &Value, templates: &Templates) -> Option<Ends> {
    let end = |name: &str, in_the_file: &[u32]| match settings[format!("add_{name}")].as_bool() {
        Some(true) => Vec::from_iter(templates.variables.get(name).and_then(|text| tokenizer.id_of(text))),
        Some(false) => Vec::new(),
        None => in_the_file.to_vec(),
    };
    let ends = Ends {
        opening: end("bos_token", &tokenizer.ends.opening),
        closing: end("eos_token", &tokenizer.ends.closing),
    };
    (ends != tokenizer.ends).then_some(ends)
}
