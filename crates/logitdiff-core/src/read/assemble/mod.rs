//! Makes a run from named tensors, whichever format or library they came from.

mod actual;
mod inputs;
mod lists;
pub(super) mod names;
mod padded;
mod ragged;
mod top;

use self::inputs::{Inputs, counts};
use self::names::Views;
use super::joining::append;
use super::options::ReadOptions;
use super::version::take_format;
use crate::error::{Error, Result};
use crate::files::tensor::{Tensor, Tensors};
use crate::run::{HOLDS_VECTORS, Run, Sequence};

/// Makes a run from `logits` and, where they are there, `input_ids`, `attention_mask`, `sequence_lengths`,
/// `prompt_lengths` (without padding), `layers.*`, `routers.*` and `gates.*`.
pub fn run_from_tensors(name: &str, tensors: Tensors, options: &ReadOptions) -> Result<Run> {
    let Tensors { views, metadata } = tensors;
    let mut run = Run { name: name.to_owned(), provenance: metadata, ..Run::default() };
    let assembled =
        take_format(&mut run.provenance).and_then(|()| assemble(&views, options.select.as_deref(), &mut run));
    assembled.map(|()| run).map_err(|error| error.in_file(name))
}

fn assemble(views: &Views, chosen: Option<&str>, run: &mut Run) -> Result<()> {
    if let Some(sequences) = lists::generation(views, chosen, &mut run.notes)? {
        run.sequences = sequences;
        return Ok(());
    }
    if let Some((items, scores)) = lists::split(views, chosen) {
        for (index, item) in items.iter().enumerate() {
            append(run, batch(item, scores).map_err(|error| error.at(format!("item {index}")))?)?;
        }
        run.notes.extend(names::note_on_ignored(views, &[scores]));
        return Ok(());
    }
    if let Some(names) = top::find(views).filter(|_| chosen.is_none() && !names::has_whole_rows(views)) {
        run.notes.extend(names::note_on_ignored(views, &[names.values, names.ids]));
        return append(run, top_batch(views, &names)?);
    }
    let scores = names::find_logits(views, &run.name, chosen, &mut run.notes)?;
    if names::is_vectors(scores) {
        let (key, value) = HOLDS_VECTORS;
        run.provenance.insert(key.to_owned(), value.to_owned());
    }
    run.notes.extend(names::note_on_ignored(views, &[scores]));
    append(run, batch(views, scores)?)
}

fn top_batch(views: &Views, names: &top::Names) -> Result<Run> {
    let rows_of = |tensor: Tensor| {
        let mut views = views.clone();
        views.insert("logits".to_owned(), tensor);
        batch(&views, "logits")
    };
    let ids = rows_of(top::ids_as_floats(views, names)?)?;
    let values = rows_of(views[names.values].clone())?;
    let sequences = values.sequences.into_iter().zip(ids.sequences).map(|(values, ids)| top::join(values, ids));
    Ok(Run { sequences: sequences.collect(), notes: values.notes, ..Run::default() })
}

/// The sequences of the tensor called `scores` and of those beside it.
fn batch(views: &Views, scores: &str) -> Result<Run> {
    let beside = |names| names::beside(views, scores, names);
    let floats = |name: &str| {
        let view = &views[name];
        view.float_type().and_then(|_| view.with_packed_rows()).map_err(|error| error.at(format!("tensor {name:?}")))
    };
    let logits = floats(scores)?;
    if logits.count() == 0 {
        return Err(Error::new(format!("the logits are empty: {logits}"), "Save at least one position."));
    }
    let states = views.keys().filter(|name| names::is_state(name)).map(|name| Ok((name.as_str(), floats(name)?)));
    let states = states.collect::<Result<Vec<_>>>()?;
    let inputs = Inputs::read(beside(names::TOKEN_IDS), beside(names::MASK))?;
    let mut run = Run::default();
    if let Some((name, lengths)) = beside(&["sequence_lengths"]) {
        run.sequences = ragged::sequences(&logits, &states, inputs.as_ref(), &counts(name, lengths)?)?;
    } else if actual::matches(scores, &logits, inputs.as_ref())? {
        actual::push_sequences(&logits, inputs.as_ref(), &mut run)?;
    } else {
        run.sequences = padded::sequences(&logits, &states, inputs.as_ref(), &mut run.notes)?;
    }
    if let Some((name, lengths)) = beside(&["prompt_lengths"]) {
        mark_generated(&mut run.sequences, &counts(name, lengths)?)?;
    }
    Ok(run)
}

fn mark_generated(sequences: &mut [Sequence], prompt_lengths: &[usize]) -> Result<()> {
    if prompt_lengths.len() != sequences.len() {
        return Err(Error::new(
            format!("\"prompt_lengths\" has {} entries for {} sequences", prompt_lengths.len(), sequences.len()),
            "Save one for each sequence: the number of its tokens that are neither generated nor padding.",
        ));
    }
    for (sequence, &length) in sequences.iter_mut().zip(prompt_lengths) {
        let goes_on = sequence.tokens.as_ref().is_none_or(|tokens| length < tokens.len());
        sequence.generated_from = goes_on.then_some(length);
    }
    Ok(())
}
