//! Keeps a batch's activations whole and in their order, for the search for the first wrong op.

use std::collections::HashMap;
use std::sync::Arc;

use super::call;
use super::inputs::{Inputs, counts};
use super::names::{self, Views};
use crate::limits::FALLING_SHARE;
use crate::run::{Dump, Span, layer_in_name};
use logitdiff_files::Result;
use logitdiff_files::names::natural_key;
use logitdiff_files::tensor::Tensor;

/// The place of each name in its file.
pub type Places<'a> = HashMap<&'a str, usize>;

/// None for a batch without activations. `ending` follows the names in the file, if the batch is an item of a list.
pub fn of_batch(views: &Views, scores: &str, places: &Places, ending: &str) -> Result<Option<Arc<Dump>>> {
    let mut tensors: Vec<(String, Tensor)> = Vec::new();
    for (name, view) in views {
        if name != scores && names::is_computed(name, view) {
            tensors.push((name.clone(), view.clone()));
        }
    }
    if tensors.is_empty() {
        return Ok(None);
    }
    let place = |name: &str| places.get(format!("{name}{ending}").as_str()).copied();
    let are_counted = tensors
        .iter()
        .all(|(name, _)| name.starts_with(|first: char| first.is_ascii_digit()));
    let are_placed = tensors.iter().all(|(name, _)| place(name).is_some());
    if are_counted {
        tensors.sort_by_cached_key(|(name, _)| natural_key(name));
    } else {
        tensors.sort_by_cached_key(|(name, _)| place(name));
    }
    let is_in_order = are_counted || (are_placed && !call::is_alphabetical(&tensors) && layers_rise(&tensors));
    tensors.push((scores.to_owned(), views[scores].clone()));

    let (batch, length, spans) = match (
        names::beside(views, scores, &["sequence_lengths"]),
        inputs(views, scores)?,
    ) {
        (Some((name, lengths)), _) => end_to_end(&counts(name, lengths)?),
        (None, Some(inputs)) => padded(&inputs),
        (None, None) => without_tokens(&views[scores]),
    };
    Ok(Some(Arc::new(Dump {
        tensors,
        is_in_order,
        batch,
        length,
        spans,
    })))
}

/// MLX saves its tensors in the order of a hash table.
fn layers_rise(tensors: &[(String, Tensor)]) -> bool {
    let layers: Vec<usize> = tensors.iter().filter_map(|(name, _)| layer_in_name(name)).collect();
    let falls = layers.windows(2).filter(|pair| pair[1] < pair[0]).count();
    falls as f32 <= FALLING_SHARE * layers.len() as f32
}

type Grid = (usize, usize, Vec<Span>);

fn inputs(views: &Views, scores: &str) -> Result<Option<Inputs>> {
    Ok(call::read_inputs(views, scores)?.0)
}

fn end_to_end(lengths: &[usize]) -> Grid {
    let (mut spans, mut end) = (Vec::new(), 0);
    for length in lengths {
        let columns = (end..end + length).collect();
        spans.push(Span { row: 0, columns });
        end += length;
    }
    (1, end, spans)
}

fn padded(inputs: &Inputs) -> Grid {
    let span = |row| Span {
        row,
        columns: inputs.kept(row),
    };
    (inputs.batch, inputs.length, (0..inputs.batch).map(span).collect())
}

fn without_tokens(scores: &Tensor) -> Grid {
    let (batch, length) = match *scores.shape() {
        [.., batch, length, _] => (batch, length),
        [length, _] => (1, length),
        _ => (1, 1),
    };
    let span = |row| Span {
        row,
        columns: (0..length).collect(),
    };
    (batch, length, (0..batch).map(span).collect())
}
