//! Writes the protocol's types as Python dataclasses, so that mypy holds the worker to them.

use std::fs;
use std::path::Path;

use logitdiff_chat::library::{Decode, Draw, Encode, Process, Render};
use schemars::SchemaGenerator;
use serde_json::Value;

use super::protocol::{
    Fetch, FetchSettings, Fetched, Ids, Recorded, Score, Search, Searched, Text, Tokenize, Tokenized, Twin,
};

const HEAD: &str = r#""""The worker's requests and replies. Do not edit: a test writes this file from the types in `protocol.rs`."""

from __future__ import annotations

from dataclasses import dataclass, field
"#;

#[test]
fn the_workers_types_are_current() {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../python/logitdiff/_protocol.py");
    let module = python_module();
    if std::env::var_os("UPDATE_SCHEMA").is_some() {
        fs::write(&path, &module).unwrap();
    }
    assert!(
        fs::read_to_string(path).unwrap() == module,
        "run this test with UPDATE_SCHEMA=1"
    );
}

fn python_module() -> String {
    let mut generator = SchemaGenerator::default();
    generator.subschema_for::<(Tokenize, Tokenized, Score, Recorded, Fetch, Fetched, Search, Searched)>();
    generator.subschema_for::<(FetchSettings, Encode, Decode, Render, Draw, Process, Ids, Text, Twin)>();
    let definitions = Value::Object(generator.take_definitions(false));
    let mut module = HEAD.to_owned();
    for (name, schema) in definitions.as_object().unwrap() {
        if let Some(fields) = schema["properties"].as_object() {
            let description = schema["description"].as_str().unwrap();
            module += &format!("\n\n@dataclass(frozen=True, kw_only=True)\nclass {name}:\n");
            module += &format!("    \"\"\"{description}\"\"\"\n\n");
            for (field, schema) in fields {
                module += &python_field(field, schema, &definitions);
            }
        }
    }
    module
}

fn python_field(name: &str, schema: &Value, definitions: &Value) -> String {
    let comment = match schema["description"].as_str() {
        Some(description) => format!("    # {description}\n"),
        None => String::new(),
    };
    let kind = python_type(schema, definitions);
    let default = match kind.as_str() {
        "bool" => " = False",
        _ if kind.ends_with("| None") => " = None",
        _ if kind.starts_with("list[") => " = field(default_factory=list)",
        _ => "",
    };
    format!("{comment}    {name}: {kind}{default}\n")
}

fn python_type(schema: &Value, definitions: &Value) -> String {
    if let Some(reference) = schema["$ref"].as_str() {
        let name = reference.rsplit('/').next().unwrap();
        let is_class = definitions[name]["properties"].is_object();
        return if is_class {
            name.to_owned()
        } else {
            python_type(&definitions[name], definitions)
        };
    }
    let mut choices = Vec::new();
    for choice in schema["anyOf"].as_array().into_iter().flatten() {
        choices.push(python_type(choice, definitions));
    }
    let kinds = match &schema["type"] {
        Value::Array(kinds) => kinds.as_slice(),
        kind => std::slice::from_ref(kind),
    };
    for kind in kinds.iter().filter_map(Value::as_str) {
        choices.push(match kind {
            "array" => format!("list[{}]", python_type(&schema["items"], definitions)),
            "boolean" => "bool".to_owned(),
            "integer" => "int".to_owned(),
            "null" => "None".to_owned(),
            "number" => "float".to_owned(),
            "string" => "str".to_owned(),
            other => panic!("the protocol has no Python type for {other}"),
        });
    }
    choices.join(" | ")
}
