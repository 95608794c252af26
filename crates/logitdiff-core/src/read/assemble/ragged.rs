//! Sequences laid end to end without padding, as `logitdiff record` writes them.

use std::collections::BTreeMap;

use super::activations::{States, along};
use super::inputs::Inputs;
use crate::run::{Scores, Sequence, Start};
use logitdiff_files::limits;
use logitdiff_files::tensor::Tensor;
use logitdiff_files::{Error, Result};

pub fn sequences(
    logits: &Tensor,
    states: &States,
    inputs: Option<&Inputs>,
    lengths: &[usize],
) -> Result<Vec<Sequence>> {
    limits::check("sequences", lengths.len() as u64, limits::SEQUENCES)?;
    let total = lengths
        .iter()
        .fold(0_usize, |total, &length| total.saturating_add(length));
    limits::check("positions", total as u64, limits::POSITIONS)?;
    for (name, tensor) in states
        .own
        .iter()
        .map(|(name, state)| (*name, state))
        .chain([("logits", logits)])
    {
        if !matches!(*tensor.shape(), [rows, _] if rows == total) {
            return Err(misfit(total, &format!("{name:?} is {tensor}")));
        }
    }
    if let Some(inputs) = inputs.filter(|inputs| (inputs.batch, inputs.length) != (1, total)) {
        return Err(misfit(
            total,
            &format!("the token ids have the shape [{}, {}]", inputs.batch, inputs.length),
        ));
    }
    let mut end = 0;
    let sequence = |&length: &usize| {
        let span = end..end + length;
        end = span.end;
        let rows_of = |tensor: &Tensor| tensor.clone().rows(span.clone());
        let columns = Vec::from_iter(span.clone());
        let mut own_states = BTreeMap::new();
        for (name, state) in &states.own {
            own_states.insert(name.to_string(), rows_of(state)?);
        }
        for (name, state) in states.named.iter().filter(|(_, state)| state.shape()[0] == total) {
            own_states.insert(name.to_string(), along(state, 0, &columns, true)?);
        }
        Ok(Sequence {
            tokens: inputs.and_then(|inputs| inputs.tokens(0, &columns)),
            start: Start::At(0),
            generated_from: None,
            scores: Scores::Dense(rows_of(logits)?),
            states: own_states,
        })
    };
    lengths.iter().map(sequence).collect()
}

fn misfit(total: usize, found: &str) -> Error {
    Error::new(
        format!("\"sequence_lengths\" adds up to {total} positions, but {found}"),
        "With `sequence_lengths`, lay the sequences end to end: `logits` [total, vocabulary] and `input_ids` [total].",
    )
}
