//! A config.json as transformers understands it: with its class's defaults, and one name for each setting.

use serde_json::Value;

use super::classes::{Class, Values, class_of};
use super::config_rope::take_ropes;
use super::names::{self, LAYER_TYPES, TIED_HEAD, WINDOW};
use super::outcome::{as_count, same};
use super::rope::{FULL, Ropes, SLIDING};

pub struct Config {
    /// Of the language model.
    pub model_type: String,
    /// The language model's settings, without the harmless ones and RoPE's.
    pub values: Values,
    /// Those of the other parts of a model that sees or hears, with dots in their names.
    pub outer: Values,
    pub ropes: Ropes,
    /// None for a type of model that transformers does not have.
    pub class: Option<Class>,
}

impl Config {
    pub fn new(file: &Values) -> Self {
        let (mut values, outer) = language_model_and_rest(file);
        let stated_type = values.remove("model_type").unwrap_or_default();
        let model_type = stated_type
            .as_str()
            .unwrap_or_default()
            .trim_end_matches("_text")
            .to_owned();
        unify_names(&mut values);
        let mut class = class_of(&model_type);
        if let Some(class) = &mut class {
            unify_names(&mut class.fixed);
            unify_names(&mut class.derived);
            for (name, default) in &class.fixed {
                values.entry(name).or_insert(default.clone());
            }
        }
        values.retain(|name, _| !names::is_harmless(name));
        let mut config = Self {
            model_type,
            values,
            outer,
            ropes: Ropes::new(),
            class,
        };
        if let Some(blocks) = config.get("layers_block_type").as_array() {
            config.set_unless_stated("num_hidden_layers", blocks.len());
        }
        config.derive_heads();
        config.derive_layer_types();
        config.derive_layers_without_rope();
        let usual_rope = config.usual("rope_parameters");
        config.ropes = take_ropes(&mut config.values, &usual_rope);
        if config
            .values
            .get("position_embedding_type")
            .is_some_and(|kind| kind != "rope")
            && config.is_granite()
        {
            config.ropes.clear();
        }
        config
    }

    pub fn get(&self, name: &str) -> &Value {
        self.values.get(name).unwrap_or(&Value::Null)
    }

    pub fn count(&self, name: &str) -> Option<usize> {
        as_count(self.get(name))
    }

    /// Whether transformers' code for this model can read the setting.
    pub fn class_has(&self, name: &str) -> bool {
        self.class
            .as_ref()
            .is_some_and(|class| class.fixed.contains_key(name) || class.derived.contains_key(name))
    }

    pub fn is_at_default(&self, name: &str) -> bool {
        let default = self.class.as_ref().and_then(|class| class.fixed.get(name));
        default.is_some_and(|default| same(default, self.get(name)))
    }

    /// For each layer, whether it is of this type. None where the types are not known.
    pub fn layers_of_type(&self, layer_type: &str) -> Option<Vec<bool>> {
        Some(
            self.get(LAYER_TYPES)
                .as_array()?
                .iter()
                .map(|own| own == layer_type)
                .collect(),
        )
    }

    pub fn is_granite(&self) -> bool {
        self.model_type.starts_with("granite")
    }

    fn usual(&self, derived: &str) -> Value {
        self.class
            .as_ref()
            .and_then(|class| class.derived.get(derived))
            .cloned()
            .unwrap_or_default()
    }

    fn set_unless_stated(&mut self, name: &str, value: impl Into<Value>) {
        if self.get(name).is_null() {
            self.values.insert(name.to_owned(), value.into());
        }
    }

    fn derive_heads(&mut self) {
        if let Some(heads) = self.count("num_attention_heads") {
            self.set_unless_stated("num_key_value_heads", heads);
            if let Some(hidden) = self.count("hidden_size") {
                self.set_unless_stated("head_dim", hidden / heads);
            }
        }
        // In latent attention, the sizes of a head's two parts say it all.
        if let (Some(plain), Some(rotated)) = (self.count("qk_nope_head_dim"), self.count("qk_rope_head_dim")) {
            self.values.remove("head_dim");
            self.set_unless_stated("qk_head_dim", plain + rotated);
        }
        // Gemma 4's full layers have larger heads, which newer files list layer by layer.
        let Some(layers) = self.get("per_layer_config").as_object().cloned() else {
            return;
        };
        let Some(own) = layers
            .values()
            .next()
            .filter(|&first| layers.values().all(|other| other == first))
        else {
            return;
        };
        let mut rest = own.as_object().cloned().unwrap_or_default();
        for (name, global) in [
            ("head_dim", "global_head_dim"),
            ("num_key_value_heads", "num_global_key_value_heads"),
        ] {
            self.values
                .extend(rest.remove(name).map(|value| (global.to_owned(), value)));
        }
        if rest.is_empty() {
            self.values.remove("per_layer_config");
        }
    }

    /// Takes the settings that only serve to derive them.
    fn derive_layer_types(&mut self) {
        let uses_window = self.values.remove("use_sliding_window");
        if uses_window == Some(false.into()) {
            self.values.insert(WINDOW.to_owned(), Value::Null);
        }
        let first_sliding = self.values.remove("max_window_layers").and_then(|layer| layer.as_u64());
        let sliding_period = self.values.remove("sliding_window_pattern");
        let linear_period = self.values.remove("full_attention_interval");
        let pattern = if let Some(stated) = self.get(LAYER_TYPES).as_array() {
            let names = stated
                .iter()
                .map(|name| names::layer_type(name.as_str().unwrap_or_default()));
            self.values.insert(LAYER_TYPES.to_owned(), names.collect());
            return;
        } else if let Some(period) = linear_period.as_ref().and_then(as_count) {
            ending_in_full("linear_attention", period)
        } else if let Some(period) = sliding_period.as_ref().and_then(as_count) {
            ending_in_full(SLIDING, period)
        } else if let (Some(first), Some(_)) = (first_sliding, self.count(WINDOW)) {
            (0..self.layers())
                .map(|layer| if layer as u64 >= first { SLIDING } else { FULL })
                .collect()
        } else if let Some(attending) = self.get("full_attn_idxs").as_array() {
            let attends = |layer: usize| attending.contains(&layer.into());
            (0..self.layers())
                .map(|layer| if attends(layer) { FULL } else { "linear_attention" })
                .collect()
        } else {
            self.usual(LAYER_TYPES)
        };
        self.repeat_over_layers(LAYER_TYPES, &pattern);
    }

    fn derive_layers_without_rope(&mut self) {
        let period = self.values.remove("no_rope_layer_interval").as_ref().and_then(as_count);
        let is_stated = self
            .get("no_rope_layers")
            .as_array()
            .is_some_and(|layers| !layers.is_empty());
        if let (Some(period), false) = (period, is_stated) {
            let pattern = (1..=period).map(|place| u8::from(place < period)).collect();
            self.repeat_over_layers("no_rope_layers", &pattern);
        }
    }

    fn layers(&self) -> usize {
        self.count("num_hidden_layers").unwrap_or(0)
    }

    fn repeat_over_layers(&mut self, name: &str, pattern: &Value) {
        match pattern.as_array() {
            Some(pattern) => self.values.insert(
                name.to_owned(),
                pattern.iter().cycle().take(self.layers()).cloned().collect(),
            ),
            None => self.values.remove(name),
        };
    }
}

fn ending_in_full(other_type: &str, period: usize) -> Value {
    (1..=period)
        .map(|place| if place < period { other_type } else { FULL })
        .collect()
}

fn language_model_and_rest(file: &Values) -> (Values, Values) {
    let mut rest = file.clone();
    let Some(Value::Object(mut text)) = rest.remove("text_config") else {
        return (rest, Values::new());
    };
    text.extend(rest.remove(TIED_HEAD).map(|tied| (TIED_HEAD.to_owned(), tied)));
    if let Some(model_type) = rest.remove("model_type") {
        text.entry("model_type").or_insert(model_type);
    }
    let mut outer = Values::new();
    flatten("", rest, &mut outer);
    (text, outer)
}

fn flatten(prefix: &str, values: Values, flat: &mut Values) {
    for (name, value) in values {
        match value {
            _ if names::is_harmless(&name) || name == "model_type" => {}
            Value::Object(inner) => flatten(&format!("{prefix}{name}."), inner, flat),
            value => _ = flat.insert(format!("{prefix}{name}"), value),
        }
    }
}

/// A second name with another value stays as a setting of its own.
fn unify_names(values: &mut Values) {
    for synonyms in names::synonyms() {
        let usual = synonyms[0];
        for &other in &synonyms[1..] {
            let Some(value) = values.remove(other) else { continue };
            match values.get(usual) {
                None | Some(Value::Null) => values.insert(usual.to_owned(), value),
                Some(first) if same(first, &value) => None,
                Some(_) => values.insert(other.to_owned(), value),
            };
        }
    }
    if let Some(Value::String(function)) = values.get_mut("hidden_activation") {
        *function = names::activation(function).to_owned();
    }
}
