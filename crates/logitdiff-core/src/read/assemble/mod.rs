//! Makes a run from named tensors, whichever format or library they came from.

mod activations;
mod actual;
pub(super) mod aliases;
mod call;
mod dump;
mod inputs;
mod lists;
pub(super) mod names;
mod padded;
mod ragged;
pub(super) mod top;

use self::activations::States;
use self::dump::Places;
use self::inputs::counts;
use self::names::Views;
use super::joining::append;
use super::options::ReadOptions;
use super::version::take_format;
use crate::run::{Batch, HOLDS_RANKS, HOLDS_VECTORS, Run, Sequence};
use logitdiff_files::tensor::{Tensor, Tensors};
use logitdiff_files::{Error, Result};

/// The keys under which a recording says which tensor holds its scores, and what the user should know, a note a line.
const SCORES_KEY: &str = "logitdiff_scores";
const NOTES_KEY: &str = "logitdiff_notes";

/// Makes a run from `logits` and, where they are there, `input_ids`, `attention_mask`, `sequence_lengths`,
/// `prompt_lengths` (without padding), a model's other inputs, and its activations.
pub fn run_from_tensors(name: &str, tensors: Tensors, options: &ReadOptions) -> Result<Run> {
    let Tensors {
        views,
        mut metadata,
        order,
    } = tensors;
    let stated_scores = metadata.remove(SCORES_KEY);
    let notes = metadata
        .remove(NOTES_KEY)
        .unwrap_or_default()
        .lines()
        .map(str::to_owned)
        .collect();
    let mut run = Run {
        name: name.to_owned(),
        provenance: metadata,
        notes,
        ..Run::default()
    };
    let chosen = options.select.as_deref().or(stated_scores.as_deref());
    let places = Places::from_iter(order.iter().map(String::as_str).zip(0..));
    let assembled = take_format(&mut run.provenance).and_then(|()| assemble(&views, chosen, &places, &mut run));
    assembled.map_err(|error| error.in_file(name))?;
    run.execution_order = call::execution_order(&order, &views, &run);
    Ok(run)
}

fn assemble(views: &Views, chosen: Option<&str>, places: &Places, run: &mut Run) -> Result<()> {
    if let Some(sequences) = lists::generation(views, chosen, &mut run.notes)? {
        run.sequences = sequences;
        return Ok(());
    }
    if let Some((items, scores)) = lists::split(views, chosen) {
        for (index, item) in items.iter().enumerate() {
            let part = batch_with_dump(item, scores, places, &format!(".{index}"));
            append(run, part.map_err(|error| error.at(format!("item {index}")))?)?;
        }
        let is_used = |name: &str| {
            name.rsplit_once('.')
                .is_some_and(|(list, _)| items[0].contains_key(list))
        };
        let unused = views
            .iter()
            .filter(|(name, _)| !is_used(name))
            .map(|(name, view)| (name.clone(), view.clone()));
        run.notes.extend(names::note_on_ignored(&unused.collect(), &[scores]));
        run.notes.extend(names::note_on_ignored(&items[0], &[scores]));
        return Ok(());
    }
    if let Some(completed) = top::with_ranks_as_values(views)? {
        let (key, value) = HOLDS_RANKS;
        run.provenance.insert(key.to_owned(), value.to_owned());
        return assemble(&completed, chosen, places, run);
    }
    if let Some(names) = top::find(views).filter(|_| chosen.is_none() && !names::has_whole_rows(views)) {
        run.notes
            .extend(names::note_on_ignored(views, &[names.values, names.ids]));
        return append(run, top_batch(views, &names)?);
    }
    let scores = names::find_logits(views, &run.name, chosen, &mut run.notes)?;
    run.notes.extend(names::note_on_ignored(views, &[scores]));
    append(run, batch_with_dump(views, scores, places, "")?)
}

fn batch_with_dump(views: &Views, scores: &str, places: &Places, ending: &str) -> Result<Run> {
    let mut run = batch(views, scores)?;
    if let Some(call) = run.batches.first_mut() {
        call.dump = dump::of_batch(views, scores, places, ending)?;
    }
    Ok(run)
}

fn top_batch(views: &Views, names: &top::Names) -> Result<Run> {
    let rows_of = |tensor: Tensor| {
        let mut views = views.clone();
        views.insert("logits".to_owned(), tensor);
        batch(&views, "logits")
    };
    let ids = rows_of(top::ids_as_floats(views, names)?)?;
    let values = rows_of(views[names.values].clone())?;
    let sequences = values
        .sequences
        .into_iter()
        .zip(ids.sequences)
        .map(|(values, ids)| top::join(values, ids));
    Ok(Run {
        sequences: sequences.collect(),
        notes: values.notes,
        ..Run::default()
    })
}

/// The sequences of the tensor called `scores` and of those beside it.
fn batch(views: &Views, scores: &str) -> Result<Run> {
    let beside = |names| names::beside(views, scores, names);
    let floats = |name: &str| {
        let view = &views[name];
        view.float_type()
            .and_then(|_| view.with_packed_rows())
            .map_err(|error| error.at(format!("tensor {name:?}")))
    };
    let logits = floats(scores)?;
    if logits.count() == 0 {
        return Err(Error::new(
            format!("the logits are empty: {logits}"),
            "Save at least one position.",
        ));
    }
    let mut states = States::default();
    for (name, view) in views.iter().filter(|(name, _)| *name != scores) {
        if names::is_own_state(name) {
            states.own.push((name, floats(name)?));
        } else if names::is_activation(name, view) {
            states.named.push((name, floats(name)?));
        }
    }
    let (inputs, encoder) = call::read_inputs(views, scores)?;
    let mut run = Run::default();
    if let Some((name, lengths)) = beside(&["sequence_lengths"]) {
        run.sequences = ragged::sequences(&logits, &states, inputs.as_ref(), &counts(name, lengths)?)?;
        run.batches.push(Batch {
            scores: scores.to_owned(),
            ..Batch::default()
        });
    } else if actual::matches(scores, &logits, inputs.as_ref())? {
        actual::push_sequences(&logits, inputs.as_ref(), &mut run)?;
    } else {
        let given = padded::Given {
            inputs: inputs.as_ref(),
            encoder: encoder.as_ref(),
            is_pooled: names::is_vectors(scores),
        };
        run.sequences = padded::sequences(&logits, &states, &given, &mut run.notes)?;
        let has_one_row_each = run.sequences.iter().all(|sequence| sequence.scores.rows() == 1);
        let is_pooled = logits.shape().len() < 3 && (has_one_row_each || inputs.is_none());
        run.batches.push(call::describe(views, scores, is_pooled));
    }
    if names::is_vectors(scores) {
        let (key, value) = HOLDS_VECTORS;
        run.provenance.insert(key.to_owned(), value.to_owned());
    }
    if let Some((name, lengths)) = beside(&["prompt_lengths"]) {
        mark_generated(&mut run.sequences, &counts(name, lengths)?)?;
    }
    Ok(run)
}

fn mark_generated(sequences: &mut [Sequence], prompt_lengths: &[usize]) -> Result<()> {
    if prompt_lengths.len() != sequences.len() {
        return Err(Error::new(
            format!(
                "\"prompt_lengths\" has {} entries for {} sequences",
                prompt_lengths.len(),
                sequences.len()
            ),
            "Save one for each sequence: the number of its tokens that are neither generated nor padding.",
        ));
    }
    for (sequence, &length) in sequences.iter_mut().zip(prompt_lengths) {
        let goes_on = sequence.tokens.as_ref().is_none_or(|tokens| length < tokens.len());
        sequence.generated_from = goes_on.then_some(length);
    }
    Ok(())
}
