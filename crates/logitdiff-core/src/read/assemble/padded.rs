//! Batches padded to one length, as frameworks hold them.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::activations::{self, Columns, Grid, States};
use super::inputs::Inputs;
use super::names::VECTORS;
use crate::limits::FEW_CLASSES;
use crate::run::{Scores, Sequence, Start};
use crate::wording::count;
use logitdiff_files::limits;
use logitdiff_files::tensor::{DenseRows, Tensor};
use logitdiff_files::{Error, Result};

/// Which of the inputs' columns a tensor has rows for.
#[derive(Clone, Copy)]
enum Coverage {
    /// Consecutive columns from this one on.
    From(usize),
    /// Each sequence's last token that is not padding.
    LastToken,
}

/// What the model was given.
pub struct Given<'a> {
    /// The tokens and the mask that the rows follow.
    pub inputs: Option<&'a Inputs>,
    pub encoder: Option<&'a Inputs>,
    /// Whether a sequence's only row would stand for all of it, and not for its last token.
    pub is_pooled: bool,
}

pub fn sequences(logits: &Tensor, states: &States, given: &Given, notes: &mut Vec<String>) -> Result<Vec<Sequence>> {
    let inputs = given.inputs;
    let scores = as_batch(logits, inputs, notes)?;
    let (batch, rows, width) = (scores.shape()[0], scores.shape()[1], scores.shape()[2]);
    limits::check("sequences", batch as u64, limits::SEQUENCES)?;
    limits::check("positions", (batch * rows) as u64, limits::POSITIONS)?;
    let length = inputs.map_or(rows, |inputs| inputs.length);
    let coverage = coverage(rows, length, notes);
    let is_last_token = matches!(coverage, Coverage::LastToken) && !given.is_pooled && width > FEW_CLASSES;
    if is_last_token && inputs.is_some_and(Inputs::is_padded_on_the_right) {
        notes.push(
            "Took each sequence's one row as that of its last token before the padding; logits[:, -1] is that only \
             with padding on the left."
                .to_owned(),
        );
    }
    let (mut row_for_row, mut any_shape) = (Vec::new(), states.named.clone());
    for (name, state) in &states.own {
        // Some models have several streams, and the layers under pooled scores are more than their last token.
        if state.shape().len() > 3 || (rows < length && !is_last_token && state.shape().contains(&length)) {
            any_shape.push((name, state.clone()));
        } else {
            row_for_row.push((name, state_as_batch(name, state, batch, [rows, length])?));
        }
    }
    let grid = Grid {
        batch,
        length,
        encoder: given.encoder.filter(|encoder| encoder.batch == batch),
    };

    let mut sequences = Vec::new();
    for index in 0..batch {
        let kept = inputs.map_or_else(|| (0..rows).collect(), |inputs| inputs.kept(index));
        let (first, scored) = scored_columns(&kept, coverage, rows);
        let rows_of = |tensor: &Tensor| pick(tensor, index, scored, coverage, length);
        let mut states = BTreeMap::new();
        for (name, state) in &row_for_row {
            states.insert(name.to_string(), rows_of(state)?);
        }
        let columns = Columns {
            sequence: index,
            kept: &kept,
            are_all_scored: rows == length,
        };
        for (name, state) in &any_shape {
            match activations::of_sequence(name, state, &grid, &columns)? {
                Some(rows) => {
                    states.insert(name.to_string(), rows);
                }
                // An activation that fits no sequence may be anything. A result of the model must be compared.
                None if VECTORS.contains(name) => {
                    let cause = format!("{name:?} is {state}, but the run has {}", count(grid.batch, "sequence"));
                    return Err(Error::new(cause, "Save it for every sequence, as [batch, width]."));
                }
                None => {}
            }
        }
        sequences.push(Sequence {
            tokens: inputs.and_then(|inputs| inputs.tokens(index, &kept)),
            start: if inputs.is_none() && rows == 1 {
                Start::FromEnd
            } else {
                Start::At(first)
            },
            generated_from: None,
            scores: Scores::Dense(rows_of(&scores)?),
            states,
        });
    }
    Ok(sequences)
}

/// The logits as [batch, row, vocabulary].
fn as_batch(logits: &Tensor, inputs: Option<&Inputs>, notes: &mut Vec<String>) -> Result<Tensor> {
    let mut view = logits.clone();
    while view.shape().len() > 3 && view.shape()[0] == 1 {
        view = view.select(0);
    }
    let grid = inputs.map(|inputs| (inputs.batch, inputs.length));
    match (view.shape(), grid) {
        ([_], None | Some((1, _))) => Ok(view.with_axis(0).with_axis(0)),
        // A reranker gives each sequence one score.
        (&[scores], Some((batch, _))) if scores == batch => Ok(view.with_axis(1).with_axis(1)),
        ([_, _], None) => Ok(view.with_axis(0)),
        ([_, _, _], None) => Ok(view),
        (&[rows, _], Some((1, length))) if rows <= length => Ok(view.with_axis(0)),
        (&[rows, _], Some((batch, _))) if rows == batch => Ok(view.with_axis(1)),
        (&[rows, _], Some((batch, length))) if rows == batch * length => Ok(view.split_first_axis(batch)),
        (&[outer, rows, _], Some((batch, length))) if outer == batch && rows <= length => Ok(view),
        (&[outer, inner, _], Some(grid)) if (inner, outer) == grid => {
            notes.push(
                "Read the logits as [position, batch, vocabulary], the only order that fits the token ids.".into(),
            );
            Ok(view.swap_axes(0, 1))
        }
        (shape, Some((batch, length))) => Err(Error::new(
            format!("logits of the shape {shape:?} do not fit token ids or a mask of the shape [{batch}, {length}]"),
            "Save the logits as [batch, position, vocabulary], or as [batch, vocabulary] for the last token alone.",
        )),
        (shape, None) => Err(Error::new(
            format!("the logits have the shape {shape:?}"),
            "Save them as [batch, position, vocabulary] or [position, vocabulary].",
        )),
    }
}

/// A state as [batch, row, width], with one of the two `lengths`. transformers gives router logits flattened.
fn state_as_batch(name: &str, state: &Tensor, batch: usize, lengths: [usize; 2]) -> Result<Tensor> {
    match *state.shape() {
        [outer, rows, _] if outer == batch && lengths.contains(&rows) => Ok(state.clone()),
        [rows, _] if lengths.map(|length| batch * length).contains(&rows) => Ok(state.clone().split_first_axis(batch)),
        [_] if batch == 1 && lengths[0] == 1 => Ok(state.clone().with_axis(0).with_axis(0)),
        _ => Err(Error::new(
            format!(
                "{name:?} is {state}, but the logits have {batch} sequences of {} positions",
                lengths[0]
            ),
            "Save it as [batch, position, width], row for row with the logits.",
        )),
    }
}

fn coverage(rows: usize, length: usize, notes: &mut Vec<String>) -> Coverage {
    const OVERRIDE: &str = "if they are others, save a row for every token";
    if rows == length {
        Coverage::From(0)
    } else if rows == 1 {
        Coverage::LastToken
    } else if rows + 1 == length {
        notes.push(format!(
            "There is one row fewer than tokens, so took the rows as logits[:, :-1]; {OVERRIDE}."
        ));
        Coverage::From(0)
    } else {
        notes.push(format!(
            "There are fewer rows than tokens, so took them as the last ones; {OVERRIDE}."
        ));
        Coverage::From(length - rows)
    }
}

/// The position of the first kept column that has a row, and all the kept columns that have one.
fn scored_columns(kept: &[usize], coverage: Coverage, rows: usize) -> (usize, &[usize]) {
    let before = |bound| kept.partition_point(|&column| column < bound);
    let (first, end) = match coverage {
        Coverage::From(column) => (before(column), before(column + rows)),
        Coverage::LastToken => (kept.len().saturating_sub(1), kept.len()),
    };
    (first, &kept[first..end])
}

fn pick(
    tensor: &Tensor,
    sequence: usize,
    scored: &[usize],
    coverage: Coverage,
    length: usize,
) -> Result<Arc<dyn DenseRows>> {
    // A state may have every column where the logits have only some.
    let coverage = if tensor.shape()[1] == length {
        Coverage::From(0)
    } else {
        coverage
    };
    tensor.select(sequence).rows(scored.iter().map(|column| match coverage {
        Coverage::From(first) => column - first,
        Coverage::LastToken => 0,
    }))
}
