//! Holds two checkpoints' settings against each other. One that a side lacks takes that side's default.

use std::collections::BTreeSet;

use serde_json::Value;

use super::across::compare_across;
use super::config::Config;
use super::gguf::Metadata;
use super::gguf_keys::Key;
use super::names::{self, CONTEXT, LAYER_TYPES, WINDOW};
use super::outcome::{Comparison, Difference, is_off};
use super::rope::{FULL, Ropes, SLIDING};
use super::source::Settings;

/// None where a side has no settings.
pub fn compare(reference: &Settings, candidate: &Settings) -> Option<Comparison> {
    let mut outcome = Comparison::default();
    match (reference, candidate) {
        (Settings::Absent, _) | (_, Settings::Absent) => return None,
        (Settings::Config(ours), Settings::Config(theirs)) => compare_configs(ours, theirs, &mut outcome),
        (Settings::Gguf(ours), Settings::Gguf(theirs)) => compare_ggufs(ours, theirs, &mut outcome),
        (Settings::Config(config), Settings::Gguf(metadata)) => compare_across(config, metadata, &mut outcome),
        (Settings::Gguf(metadata), Settings::Config(config)) => {
            compare_across(config, metadata, &mut outcome);
            outcome.swap_sides();
        }
    }
    compare_ropes(reference, candidate, &mut outcome);
    outcome.contexts = context(reference)
        .zip(context(candidate))
        .filter(|(ours, theirs)| ours != theirs);
    Some(outcome)
}

fn context(settings: &Settings) -> Option<u64> {
    match settings {
        Settings::Absent => None,
        Settings::Config(config) => config.get(CONTEXT).as_u64(),
        Settings::Gguf(metadata) => metadata.get("context_length").as_u64(),
    }
}

fn compare_configs(ours: &Config, theirs: &Config, outcome: &mut Comparison) {
    // Each type has code of its own, which no setting describes.
    if ours.model_type != theirs.model_type {
        outcome.unknown.push("model_type".to_owned());
    }
    let all_names: BTreeSet<&String> = ours.values.keys().chain(theirs.values.keys()).collect();
    for name in all_names.into_iter().filter(|&name| name != CONTEXT) {
        match (value_in(ours, name), value_in(theirs, name)) {
            (Some(our_value), Some(their_value)) => outcome.check(name, &our_value, &their_value),
            (Some(value), None) | (None, Some(value)) if value.is_null() || names::is_shown_by_tensors(name) => {}
            (Some(value), None) | (None, Some(value)) if name == LAYER_TYPES && are_all_full(&value) => {}
            _ => outcome.unknown.push(name.clone()),
        }
    }
    // The defaults of the other parts are not known, and a copy of the language model alone has none of them.
    for (name, our_value) in &ours.outer {
        if let Some(their_value) = theirs.outer.get(name) {
            outcome.check(name, our_value, their_value);
        }
    }
}

fn value_in(config: &Config, name: &str) -> Option<Value> {
    let is_left_to_class =
        config.get(name).is_null() && config.class.as_ref().is_some_and(|own| own.derived.contains_key(name));
    let stated = config.values.get(name).filter(|_| !is_left_to_class).cloned();
    let fallback = || names::implied_value(name, &config.model_type).or(names::neutral_value(name));
    match stated {
        Some(Value::Null) => fallback().or(Some(Value::Null)),
        Some(value) => Some(value),
        None => fallback().filter(|_| config.class.is_some()),
    }
}

fn are_all_full(layer_types: &Value) -> bool {
    layer_types
        .as_array()
        .is_some_and(|types| types.iter().all(|own| own == FULL))
}

fn compare_ggufs(ours: &Metadata, theirs: &Metadata, outcome: &mut Comparison) {
    outcome.check(
        "general.architecture",
        &ours.name.as_str().into(),
        &theirs.name.as_str().into(),
    );
    let all_keys: BTreeSet<&String> = ours.values.keys().chain(theirs.values.keys()).collect();
    for key in all_keys.into_iter().filter(|&key| key != "context_length") {
        let known = Key::named(key);
        let value_in = |side: &Metadata| side.values.get(key).cloned().or(known.and_then(Key::when_absent));
        let name = match known.and_then(|known| known.names_in_config().next()) {
            _ if key == "attention.sliding_window" => WINDOW,
            Some(name) if !names::is_shown_by_tensors(name) => name,
            _ => key,
        };
        match (value_in(ours), value_in(theirs)) {
            (Some(our_value), Some(their_value)) => outcome.check(name, &our_value, &their_value),
            _ => outcome.unknown.push(key.clone()),
        }
    }
}

fn compare_ropes(reference: &Settings, candidate: &Settings, outcome: &mut Comparison) {
    let (Some(ours), Some(theirs)) = (ropes(reference), ropes(candidate)) else {
        return;
    };
    if ours.is_empty() != theirs.is_empty() {
        if is_known(reference) && is_known(candidate) {
            let has_rope = |ropes: &Ropes| if ropes.is_empty() { "no RoPE" } else { "RoPE" };
            outcome.differences.push(Difference::new(
                "position_embedding_type",
                has_rope(ours),
                has_rope(theirs),
            ));
        } else {
            outcome.unknown.push("rope_theta".to_owned());
        }
        return;
    }
    let slides = has_sliding_layers(reference) && has_sliding_layers(candidate);
    let layer_types: BTreeSet<&String> = ours.keys().chain(theirs.keys()).collect();
    let mut found: Vec<Difference> = Vec::new();
    for layer_type in layer_types.into_iter().filter(|&own| own != SLIDING || slides) {
        let of_type = |ropes: &Ropes| ropes.get(layer_type).or(ropes.get(FULL)).cloned();
        let (Some(our_rope), Some(their_rope)) = (of_type(ours), of_type(theirs)) else {
            outcome.unknown.push(format!("rope_parameters.{layer_type}"));
            continue;
        };
        outcome.compared += 1;
        if let Some(difference) = our_rope.difference(&their_rope)
            && found.iter().all(|other| other.name != difference.name)
        {
            found.push(Difference {
                layers: (layer_type != FULL).then(|| layer_type.clone()),
                ..difference
            });
        }
    }
    outcome.differences.extend(found);
}

fn ropes(settings: &Settings) -> Option<&Ropes> {
    match settings {
        Settings::Absent => None,
        Settings::Config(config) => Some(&config.ropes),
        Settings::Gguf(metadata) => Some(&metadata.ropes),
    }
}

fn is_known(settings: &Settings) -> bool {
    match settings {
        Settings::Config(config) => config.class.is_some(),
        other => other.architecture().is_some(),
    }
}

fn has_sliding_layers(settings: &Settings) -> bool {
    match settings {
        Settings::Absent => false,
        Settings::Config(config) => config
            .layers_of_type(SLIDING)
            .is_none_or(|layers| layers.contains(&true)),
        Settings::Gguf(metadata) => !is_off(metadata.get("attention.sliding_window")),
    }
}
