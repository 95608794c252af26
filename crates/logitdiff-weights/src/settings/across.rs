//! A config.json against GGUF's metadata. The config.json is taken for the reference.

use serde_json::Value;

use super::classes::Values;
use super::config::Config;
use super::gguf::{Metadata, first_used};
use super::gguf_keys::{EPSILONS, KEYS, Key};
use super::names::{self, CONTEXT, LAYER_TYPES, WINDOW};
use super::outcome::{Comparison, as_count, is_off, same};
use super::rope::SLIDING;
use crate::architectures::Architecture;

/// llama.cpp has every fourth layer without RoPE, in the architectures that have such layers.
const USUAL_ROPE_PERIOD: usize = 4;

struct Across<'a> {
    config: &'a Config,
    architecture: Option<&'static Architecture>,
    /// What each side has that is not yet accounted for.
    settings: Values,
    keys: Values,
    outcome: &'a mut Comparison,
}

pub fn compare_across(config: &Config, metadata: &Metadata, outcome: &mut Comparison) {
    let mut across = Across {
        config,
        architecture: metadata.architecture,
        settings: config.values.clone(),
        keys: metadata.values.clone(),
        outcome,
    };
    across.settings.remove(CONTEXT);
    across.keys.remove("context_length");
    across.require_epsilon();
    for key in KEYS {
        across.compare_key(key);
    }
    across.compare_windows();
    across.compare_lists_of_layers();
    across.account_for_the_rest();
}

impl Across<'_> {
    fn engine_fixes(&self, name: &str) -> bool {
        self.architecture.is_some_and(|own| own.fixes(name))
    }

    fn name_in_config(&self, key: &Key) -> Option<&'static str> {
        let mut stated = key.names_in_config().filter(|name| !self.config.get(name).is_null());
        // A file may have an epsilon under several names, of which its class reads one.
        let is_read = |name: &&str| EPSILONS.contains(&key.in_gguf) && self.config.class_has(name);
        stated.clone().find(is_read).or(stated.next())
    }

    /// llama.cpp has no default for it, even where transformers' class has a fixed one.
    fn require_epsilon(&mut self) {
        if EPSILONS.iter().any(|key| self.keys.contains_key(*key)) {
            return;
        }
        match Key::named(EPSILONS[0]).and_then(|key| self.name_in_config(key)) {
            Some(name) => self.outcome.check(name, self.config.get(name), &Value::Null),
            None => self.outcome.unknown.push(EPSILONS[1].to_owned()),
        }
    }

    fn compare_key(&mut self, key: &Key) {
        let stated = self.keys.remove(key.in_gguf);
        let Some(name) = self.name_in_config(key) else {
            return self.compare_with_implied(key, stated);
        };
        let in_config = self.config.get(name);
        self.settings.remove(name);
        match (stated, key.when_absent()) {
            // A size that is 0 or that the converter works out says nothing, and the tensors show the true one.
            (Some(size), None) if is_off(first_used(&size)) && names::is_shown_by_tensors(name) => {}
            (Some(_), None) if self.engine_fixes(name) => {}
            (Some(stated), _) if in_config.is_array() => self.outcome.check(name, in_config, &stated),
            (Some(stated), _) => self.outcome.check(name, in_config, first_used(&stated)),
            (None, _) if self.engine_fixes(name) => self.outcome.left_to_engine.push(name.to_owned()),
            (None, Some(default)) => self.outcome.check(name, in_config, &default),
            (None, None) => {}
        }
    }

    fn compare_with_implied(&mut self, key: &Key, stated: Option<Value>) {
        let Some(stated) = stated else { return };
        for name in key.names_in_config() {
            if let Some(implied) = names::implied_value(name, &self.config.model_type) {
                return self.outcome.check(name, &implied, &stated);
            }
        }
        if let (Some(name), Some(default)) = (key.names_in_config().next(), key.when_absent()) {
            self.outcome.check(name, &default, &stated);
        }
    }

    fn compare_windows(&mut self) {
        let window = self.settings.remove(WINDOW).unwrap_or_default();
        let stated_window = self.keys.remove("attention.sliding_window");
        let stated_pattern = self.keys.remove("attention.sliding_window_pattern");
        let sliding = self.config.layers_of_type(SLIDING);
        let has_window = !is_off(&window) && sliding.as_ref().is_none_or(|layers| layers.contains(&true));
        match stated_window {
            None if !has_window => return,
            None if self.engine_fixes(WINDOW) => return self.outcome.left_to_engine.push(WINDOW.to_owned()),
            Some(stated) if is_off(&stated) && !has_window => return,
            stated => self.outcome.check(WINDOW, &window, &stated.unwrap_or_default()),
        }
        let Some(sliding) = sliding else { return };
        let period = self.architecture.and_then(Architecture::sliding_period);
        let is_stated = stated_pattern.is_some();
        let Some(pattern) = stated_pattern.or(period.map(Value::from)) else {
            return;
        };
        let (in_config, in_gguf) = (Value::from(sliding.clone()), over_layers(&pattern, sliding.len()));
        if !is_stated && self.engine_fixes(LAYER_TYPES) && !same(&in_config, &in_gguf) {
            self.outcome.left_to_engine.push(LAYER_TYPES.to_owned());
        } else {
            self.outcome
                .check(LAYER_TYPES, &as_types(&in_config), &as_types(&in_gguf));
        }
    }

    fn compare_lists_of_layers(&mut self) {
        self.settings.remove(LAYER_TYPES);
        let recurrent = self.keys.remove("attention.recurrent_layers");
        if let (Some(stated), Some(linear)) = (recurrent, self.config.layers_of_type("linear_attention")) {
            self.outcome
                .check(LAYER_TYPES, &linear.clone().into(), &over_layers(&stated, linear.len()));
        }
        if let Some(Value::Array(rotated)) = self.settings.remove("no_rope_layers") {
            let stated = self
                .keys
                .remove("attention.rope_pattern")
                .unwrap_or(USUAL_ROPE_PERIOD.into());
            self.outcome.check(
                "no_rope_layers",
                &rotated.clone().into(),
                &over_layers(&stated, rotated.len()),
            );
        }
        if let Some(Value::Array(kinds)) = self.settings.remove("indexer_types")
            && let Some(stated) = self.keys.remove("attention.indexer.types")
        {
            let are_full = kinds.iter().map(|kind| kind == "full").collect();
            self.outcome
                .check("indexer_types", &are_full, &over_layers(&stated, kinds.len()));
        }
    }

    /// GGUF has no key for these. llama.cpp's code for an architecture does what its class does by default.
    fn account_for_the_rest(&mut self) {
        for (name, value) in &self.settings {
            if self.engine_fixes(name) {
                self.outcome.left_to_engine.push(name.clone());
            } else if !self.needs_no_key(name, value) {
                self.outcome.unknown.push(name.clone());
            }
        }
        self.outcome.unknown.extend(self.keys.keys().cloned());
    }

    fn needs_no_key(&self, name: &str, value: &Value) -> bool {
        if let Some(of_rope) = name.strip_prefix("rope_scaling.") {
            return of_rope.starts_with("mrope_");
        }
        let is_never_read = self.config.class.is_some() && !self.config.class_has(name);
        let is_absent = value.is_null() && Key::states(name);
        let is_part_of_rope = name == "position_embedding_type" && self.config.is_granite();
        self.config.is_at_default(name)
            || names::is_shown_by_tensors(name)
            || is_never_read
            || is_absent
            || is_part_of_rope
            || (name == "query_pre_attn_scalar" && self.is_scalar_of_engine(value))
    }

    /// llama.cpp takes the size of a head, but for Gemma 2 and 3 of 27B, which it tells by their layers.
    fn is_scalar_of_engine(&self, scalar: &Value) -> bool {
        let count = |name| self.config.count(name).unwrap_or(1);
        let in_engine = match count("num_hidden_layers") {
            46 | 62 => count("hidden_size") / count("num_attention_heads"),
            _ => count("head_dim"),
        };
        same(scalar, &in_engine.into())
    }
}

/// A pattern is a flag for each layer, or a period whose last layer alone has it off.
fn over_layers(pattern: &Value, layers: usize) -> Value {
    match (pattern.as_array(), as_count(pattern)) {
        (Some(flags), _) => flags.iter().take(layers).map(|flag| !is_off(flag)).collect(),
        (_, Some(period)) => (1..=layers).map(|layer| layer % period != 0).collect(),
        _ => pattern.clone(),
    }
}

fn as_types(are_sliding: &Value) -> Value {
    let flags = are_sliding.as_array().into_iter().flatten();
    flags
        .map(|flag| if is_off(flag) { "full" } else { "sliding" })
        .collect()
}
