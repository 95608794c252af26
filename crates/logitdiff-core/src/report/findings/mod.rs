//! Findings in words. Each has a summary of what was seen, the evidence for it, and where to look.

mod places;
mod values;

pub use self::values::name_of;
use super::body::Finding;
use crate::explain::{self, Explanation, Hint, Pattern, Shape};
use crate::judge::Channel;
use crate::verdict::Opinion;

pub fn findings(explanation: &Explanation, opinion: &Opinion) -> Vec<Finding> {
    let is_measured = opinion.floor.is_measured();
    let mut findings = Vec::new();
    for finding in &explanation.findings {
        findings.push(say(finding, is_measured));
    }
    let Some(first) = findings.first_mut() else {
        return findings;
    };
    // An error with no pattern names no place, but the layers may.
    if let Some(layers) = &opinion.layers
        && first.pattern == Pattern::Uniform
    {
        first.look_at = match &layers.divergence {
            Some(divergence) => format!("{}: its weights, activations and norms", divergence.state.place()),
            None if !is_measured => "the layers, with a baseline that holds its layers too".to_owned(),
            None => "what follows the last layer: the final norm and the output layer".to_owned(),
        };
    }
    for hint in &explanation.hints {
        if let Hint::CoarserPrecision(precision) = hint {
            first.look_at = format!(
                "the precision first, since {precision} would give an error of this size. Otherwise {}",
                first.look_at
            );
        }
    }
    findings
}

fn say(finding: &explain::Finding, floor_is_measured: bool) -> Finding {
    let noise = match (floor_is_measured, finding.channel) {
        (true, Channel::Rms) => "the noise",
        (true, Channel::Peak) => "the noise in single logits",
        (false, Channel::Rms) => "the assumed noise",
        (false, Channel::Peak) => "the assumed noise in single logits",
    };
    let said = match &finding.shape {
        Shape::NonFinite(shape) => values::non_finite(shape),
        Shape::Shifted(shape) => values::shifted(shape),
        Shape::Swapped(shape) => values::swapped(shape),
        Shape::Scaled(shape) => values::scaled(shape),
        Shape::Capped(shape) => values::capped(shape),
        Shape::Offset(shape) => values::offset(shape),
        Shape::Skewed(cause, skew) => values::skewed(*cause, skew),
        Shape::LoudIds(shape) => values::loud_ids(shape),
        Shape::Isolated(shape) => places::isolated(shape, noise),
        Shape::Onset(shape) => places::onset(shape, noise),
        Shape::SomeSequences(shape) => places::some_sequences(shape, noise),
        Shape::Growth(shape) => places::growth(shape, noise),
        Shape::Uniform(shape) => places::uniform(shape, noise),
    };
    Finding {
        remaining: finding.remaining,
        ..said
    }
}
