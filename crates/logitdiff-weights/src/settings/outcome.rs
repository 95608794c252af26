//! What a comparison of settings has found.

use serde_json::Value;

use logitdiff_files::json::as_float;

/// GGUF holds its numbers in fp32.
const SAME_NUMBER: f64 = 1e-6;

#[derive(Default)]
pub struct Comparison {
    pub compared: usize,
    pub differences: Vec<Difference>,
    /// Settings that one side has, where what the other side does is not known.
    pub unknown: Vec<String>,
    /// Settings that the engine fixes for itself, whatever the reference says.
    pub left_to_engine: Vec<String>,
    /// The longest sequences that the two sides allow, where they differ.
    pub contexts: Option<(u64, u64)>,
}

pub struct Difference {
    pub name: String,
    /// Where it holds only for one type of layer.
    pub layers: Option<String>,
    pub reference: Value,
    pub candidate: Value,
}

impl Comparison {
    pub fn check(&mut self, name: &str, reference: &Value, candidate: &Value) {
        self.compared += 1;
        if !same(reference, candidate) {
            self.differences
                .push(Difference::new(name, reference.clone(), candidate.clone()));
        }
    }

    /// For a comparison that was made with the candidate first.
    pub fn swap_sides(&mut self) {
        for difference in &mut self.differences {
            std::mem::swap(&mut difference.reference, &mut difference.candidate);
        }
    }
}

impl Difference {
    pub fn new(name: &str, reference: impl Into<Value>, candidate: impl Into<Value>) -> Self {
        Self {
            name: name.to_owned(),
            layers: None,
            reference: reference.into(),
            candidate: candidate.into(),
        }
    }

    /// Where both values are lists.
    pub fn first_unlike_entry(&self) -> Option<usize> {
        self.reference
            .as_array()?
            .iter()
            .zip(self.candidate.as_array()?)
            .position(|(ours, theirs)| !same(ours, theirs))
    }
}

/// Null, false and 0 all switch a feature off.
pub fn is_off(value: &Value) -> bool {
    value.is_null() || number(value) == Some(0.0)
}

fn number(value: &Value) -> Option<f64> {
    value.as_bool().map(f64::from).or(as_float(value))
}

pub fn same(one: &Value, other: &Value) -> bool {
    if let (Some(one), Some(other)) = (number(one), number(other)) {
        return one == other || (one - other).abs() <= SAME_NUMBER * one.abs().min(other.abs());
    }
    match (one, other) {
        (Value::Array(one), Value::Array(other)) => {
            one.len() == other.len() && one.iter().zip(other).all(|(one, other)| same(one, other))
        }
        _ => one == other || (is_off(one) && is_off(other)),
    }
}

/// A size that a model could have.
pub fn as_count(value: &Value) -> Option<usize> {
    const LARGEST: f64 = 1e6;
    let count = value.as_f64()?;
    (count.fract() == 0.0 && (1.0..LARGEST).contains(&count)).then_some(count as usize)
}
