//! A tensor of each actual token's logprob, [batch, position], as RL trainers keep it.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::inputs::Inputs;
use super::names;
use crate::parallel::{cores, map_jobs};
use crate::run::{ActualRows, Run, Scores, Sequence, Start};
use logitdiff_files::Result;
use logitdiff_files::limits;
use logitdiff_files::tensor::Tensor;

/// How far from 1 the mass of a whole row of logprobs can be, in bf16.
const MASS_TOLERANCE: f64 = 0.05;

/// Such a tensor has the same name and as many axes as dense logprobs can have, but its rows are no distributions.
pub fn matches(name: &str, scores: &Tensor, inputs: Option<&Inputs>) -> Result<bool> {
    let Some([batch, length]) = grid(scores).filter(|_| names::is_logprobs(name)) else {
        return Ok(false);
    };
    if let Some(inputs) = inputs {
        return Ok(batch == inputs.batch && length <= inputs.length);
    }
    let first_row = if scores.shape().len() == 1 {
        scores.values()?
    } else {
        scores.select(0).values()?
    };
    let mass: f64 = first_row.iter().map(|logprob| logprob.exp()).sum();
    Ok(first_row.iter().all(|&value| value <= 0.0 || value.is_nan())
        && (mass.is_nan() || (mass - 1.0).abs() > MASS_TOLERANCE))
}

fn grid(scores: &Tensor) -> Option<[usize; 2]> {
    match *scores.shape() {
        [length] => Some([1, length]),
        [batch, length] | [batch, length, 1] => Some([batch, length]),
        _ => None,
    }
}

/// The values belong to the last tokens: all of them, all but the first, or those of the response.
pub fn push_sequences(scores: &Tensor, inputs: Option<&Inputs>, run: &mut Run) -> Result<()> {
    let [batch, length] = grid(scores).expect("it matched");
    limits::check("sequences", batch as u64, limits::SEQUENCES)?;
    run.notes.push(format!(
        "Took the tensor of logprobs as one for each actual token, in line with the last token{}; \
         if it holds whole rows, call it `logits`.",
        if inputs.is_some() { " id" } else { "" }
    ));
    let sequence = |index| {
        let values = if scores.shape().len() == 1 {
            scores.floats()?
        } else {
            scores.select(index).floats()?
        };
        let unscored = inputs.map_or(usize::from(values[0] != 0.0 && !values[0].is_nan()), |inputs| {
            inputs.length - length
        });
        let columns = inputs.map_or_else(|| (0..unscored + length).collect(), |inputs| inputs.kept(index));
        // The first token has no row, and neither has any before the values start.
        let first_scored = columns.partition_point(|&column| column < unscored).max(1);
        let scored = columns.get(first_scored..).unwrap_or_default();
        let rows = scored
            .iter()
            .map(|column| ActualRows::stored(Some(values[column - unscored])))
            .collect();
        Ok(Sequence {
            tokens: inputs.and_then(|inputs| inputs.tokens(index, &columns)),
            start: Start::At(if scored.is_empty() { 0 } else { first_scored - 1 }),
            generated_from: None,
            scores: Scores::Partial(Arc::new(ActualRows(rows))),
            states: BTreeMap::new(),
        })
    };
    run.sequences.extend(map_jobs((0..batch).collect(), cores(), sequence)?);
    Ok(())
}
