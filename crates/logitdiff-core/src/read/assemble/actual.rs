//! A tensor of each actual token's logprob, [batch, position], as RL trainers keep it.

use super::inputs::Inputs;
use super::names;
use crate::error::Result;
use crate::files::limits;
use crate::files::tensor::Tensor;
use crate::read::logprobs::{Entry, Naming, Token, push_sequence};
use crate::run::Run;

/// How far from 1 the mass of a whole row of logprobs can be, in bf16.
const MASS_TOLERANCE: f64 = 0.05;

/// Such a tensor has the same name and as many axes as dense logprobs can have, but its rows are no distributions.
pub fn matches(name: &str, scores: &Tensor, inputs: Option<&Inputs>) -> Result<bool> {
    let Some([batch, length]) = grid(scores).filter(|_| names::is_logprobs(name)) else { return Ok(false) };
    if let Some(inputs) = inputs {
        return Ok(batch == inputs.batch && length <= inputs.length);
    }
    let first_row = if scores.shape().len() == 1 { scores.values()? } else { scores.select(0).values()? };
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
    for (index, values) in scores.values()?.chunks_exact(length).enumerate() {
        let unscored =
            inputs.map_or(usize::from(values[0] != 0.0 && !values[0].is_nan()), |inputs| inputs.length - length);
        let columns = inputs.map_or_else(|| (0..unscored + length).collect(), |inputs| inputs.kept(index));
        let tokens = inputs.and_then(|inputs| inputs.tokens(index, &columns));
        let entry = |(order, column): (usize, &usize)| Entry {
            logprob: column.checked_sub(unscored).map(|at| values[at]),
            ..Entry::unscored(tokens.as_ref().map(|tokens| Token::with_id(tokens[order])).unwrap_or_default())
        };
        push_sequence(run, &columns.iter().enumerate().map(entry).collect::<Vec<_>>(), Naming::Ids, None);
        run.sequences.last_mut().expect("just pushed").tokens = tokens;
    }
    Ok(())
}
