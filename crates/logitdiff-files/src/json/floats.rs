//! Infinity and NaN in a `serde_json::Value`, which has no such numbers. They are kept as transformers writes them.

use serde_json::{Value, json};

const TAG: &str = "__float__";

pub fn float(number: f64) -> Value {
    match number {
        f64::INFINITY => json!({TAG: "Infinity"}),
        f64::NEG_INFINITY => json!({TAG: "-Infinity"}),
        _ if number.is_nan() => json!({TAG: "NaN"}),
        _ => number.into(),
    }
}

/// The number in a value, be it plain or made by [`float`].
pub fn as_float(value: &Value) -> Option<f64> {
    match value[TAG].as_str() {
        Some(name) => name.parse().ok(),
        None => value.as_f64(),
    }
}

/// As Python's `json` module writes it, which every version of transformers reads.
pub fn as_python_writes(value: &Value) -> String {
    let mut text = value.to_string();
    for name in ["Infinity", "-Infinity", "NaN"] {
        text = text.replace(&json!({TAG: name}).to_string(), name);
    }
    text
}
