//! What a batch's tensors tell of the call that made them: what the model was given, and the order of its work.

use super::inputs::Inputs;
use super::names::{self, Views};
use crate::run::{Batch, Run};
use logitdiff_files::Result;
use logitdiff_files::tensor::{Element, Tensor};

pub fn describe(views: &Views, scores: &str, is_pooled: bool) -> Batch {
    let has = |names| names::beside(views, scores, names).is_some();
    Batch {
        scores: scores.to_owned(),
        is_pooled,
        has_signal: has(names::SIGNALS) || has(&["inputs_embeds"]),
        inputs: possible_arguments(views, scores),
        ..Batch::default()
    }
}

/// The tokens and the mask that the rows follow, and those of an encoder that does not give the rows.
pub fn read_inputs(views: &Views, scores: &str) -> Result<(Option<Inputs>, Option<Inputs>)> {
    let beside = |names| names::beside(views, scores, names);
    let (ids, mask) = (beside(names::TOKEN_IDS), beside(names::MASK));
    let first = Inputs::read(ids, mask)?;
    if let Some(decoder_ids) = beside(names::DECODER_IDS) {
        return Ok((Inputs::read(Some(decoder_ids), beside(names::DECODER_MASK))?, first));
    }
    Ok(if ids.is_none() && beside(names::SIGNALS).is_some() {
        (None, first)
    } else {
        (first, None)
    })
}

/// Only the model can say which tensors are its arguments. No argument has a dot in its name.
fn possible_arguments(views: &Views, scores: &str) -> Views {
    let mut arguments = Views::new();
    for (name, view) in views {
        let is_result = name == scores || name.contains("logit") || names::VECTORS.contains(&name.as_str());
        let is_numbers = !matches!(view.element(), Element::Unreadable(_) | Element::Fp8 { .. }) && view.count() > 0;
        if is_numbers && !is_result && !name.contains(['.', '/']) && !names::is_input(name) {
            arguments.insert(name.clone(), view.clone());
        }
    }
    for aliases in [names::TOKEN_IDS, names::MASK] {
        arguments.extend(names::beside(views, scores, aliases).map(|(_, view)| (aliases[0].to_owned(), view.clone())));
    }
    arguments
}

/// The names of the run's states as they were stored, or none if that order says nothing.
pub fn execution_order(stored: &[String], views: &Views, run: &Run) -> Vec<String> {
    let Some(first) = run.sequences.first() else {
        return Vec::new();
    };
    let is_list = run.batches.len() > 1 || first.states.keys().any(|name| !views.contains_key(name));
    let mut states: Vec<(String, Tensor)> = Vec::new();
    for name in stored {
        let in_first_item = if is_list {
            name.strip_suffix(".0")
        } else {
            Some(name.as_str())
        };
        states.extend(
            in_first_item
                .filter(|name| first.states.contains_key(*name))
                .map(str::to_owned)
                .zip(views.get(name).cloned()),
        );
    }
    if is_alphabetical(&states) && !run.provenance.contains_key("mode") {
        return Vec::new();
    }
    states.into_iter().map(|(name, _)| name).collect()
}

/// Libraries that do not keep the order of saving sort the names, and safetensors does so within each type.
pub fn is_alphabetical(tensors: &[(String, Tensor)]) -> bool {
    let mut types = Vec::new();
    for of_a_type in tensors.chunk_by(|left, right| left.1.element() == right.1.element()) {
        let element = of_a_type[0].1.element();
        if types.contains(&element) || !of_a_type.is_sorted_by_key(|(name, _)| name) {
            return false;
        }
        types.push(element);
    }
    true
}
