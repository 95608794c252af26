//! Python lists of tensors, which arrive as `logits.0`, `logits.1` and so on.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::inputs::Inputs;
use super::names::{self, Views};
use crate::run::{Scores, Sequence, Start};
use logitdiff_files::limits;
use logitdiff_files::tensor::{DenseRows, Dtype, Element, Tensor};
use logitdiff_files::{Error, Result};

/// The items of the list called `name`, if they are all floats with rows of one width.
fn float_items<'a>(views: &'a Views, name: &str) -> Option<Vec<&'a Tensor>> {
    let items: Vec<&Tensor> = (0..).map_while(|index| views.get(&item_name(name, index))).collect();
    let width = items.first()?.shape().last()?;
    let fits = |item: &&Tensor| matches!(item.element(), Element::Float(_)) && item.shape().last() == Some(width);
    (items.iter().all(fits) || names::is_logprobs(name)).then_some(items)
}

/// A file's top-level list has no name, and `np.savez` calls unnamed arrays `arr_0` and so on.
fn item_name(list: &str, index: usize) -> String {
    match list {
        "" | "arr_" => format!("{list}{index}"),
        _ => format!("{list}.{index}"),
    }
}

/// Where the scores are a list, the tensors of each of its items, and the name that the scores have among them.
pub fn split<'a>(views: &Views, chosen: Option<&'a str>) -> Option<(Vec<Views>, &'a str)> {
    if views.contains_key(chosen.unwrap_or("logits")) {
        return None;
    }
    let lists = chosen.map_or(
        [&["logits", "", "arr_", "logprobs", "log_probs"], &names::VECTORS[..]].concat(),
        |name| vec![name],
    );
    let (list, items) = lists
        .into_iter()
        .find_map(|list| Some((list, float_items(views, list)?)))?;
    let scores = if matches!(list, "" | "arr_") { "logits" } else { list };
    let mut records: Vec<Views> = items
        .iter()
        .map(|&item| [(scores.to_owned(), item.clone())].into())
        .collect();
    let count = records.len();
    let has_item_for_each = |other: &str| {
        let is_as_long =
            views.contains_key(&item_name(other, count - 1)) && !views.contains_key(&item_name(other, count));
        names::is_input(other)
            || names::is_state(other)
            || (is_as_long && other != list && !names::is_state(&item_name(other, 0)))
    };
    for (name, view) in views {
        let item = name
            .rsplit_once('.')
            .and_then(|(list, index)| Some((list, index.parse::<usize>().ok()?)));
        match item {
            Some((list, index)) if index < records.len() && has_item_for_each(list) => {
                records[index].insert(list.to_owned(), view.clone());
            }
            // Lists of numbers of one length have become a single tensor.
            _ if names::is_input(name) && view.shape().first() == Some(&records.len()) => {
                (0..)
                    .zip(&mut records)
                    .for_each(|(index, record)| drop(record.insert(name.clone(), view.select(index))));
            }
            _ if names::is_input(name) && records.len() == 1 => drop(records[0].insert(name.clone(), view.clone())),
            _ => {}
        }
    }
    Some((records, scores))
}

/// The output of transformers' `generate`: `sequences`, and a [batch, vocabulary] tensor for each generated token.
pub fn generation(views: &Views, chosen: Option<&str>, notes: &mut Vec<String>) -> Result<Option<Vec<Sequence>>> {
    let lists = chosen.map_or(vec!["logits", "scores"], |name| vec![name]);
    let found = lists
        .into_iter()
        .find_map(|list| Some((list, float_items(views, list)?)));
    let (Some(ids), Some((list, steps))) = (views.get("sequences"), found) else {
        return Ok(None);
    };
    let Some(inputs) = Inputs::read(Some(("sequences", ids)), None)? else {
        return Ok(None);
    };
    let step_shape = steps[0].shape();
    let fits = |step: &&Tensor| step.shape() == step_shape && step.element() == steps[0].element();
    if steps.len() >= inputs.length
        || !matches!(*step_shape, [batch, _] if batch == inputs.batch)
        || !steps.iter().all(fits)
    {
        return Err(Error::new(
            format!(
                "{} steps of {} do not fit `sequences`, which is {ids}",
                steps.len(),
                steps[0]
            ),
            "Save the output of `generate` as it is, without beam search.",
        ));
    }
    limits::check("sequences", inputs.batch as u64, limits::SEQUENCES)?;
    if list == "scores" {
        notes.push(
            "`scores` are after temperature and penalties; generate with output_logits=True for the raw ones.".into(),
        );
    }
    let generated_from = inputs.length - steps.len();
    let steps = steps
        .iter()
        .map(|step| step.with_packed_rows()?.rows(0..inputs.batch))
        .collect::<Result<Arc<[_]>>>()?;
    let sequence = |index| Sequence {
        tokens: inputs.tokens(index, &inputs.kept(index)),
        start: Start::At(generated_from - 1),
        generated_from: Some(generated_from),
        scores: Scores::Dense(Arc::new(Steps {
            steps: steps.clone(),
            sequence: index,
        })),
        states: BTreeMap::new(),
    };
    Ok(Some((0..inputs.batch).map(sequence).collect()))
}

/// One sequence's row of every step.
struct Steps {
    steps: Arc<[Arc<dyn DenseRows>]>,
    sequence: usize,
}

impl DenseRows for Steps {
    fn rows(&self) -> usize {
        self.steps.len()
    }

    fn width(&self) -> usize {
        self.steps[0].width()
    }

    fn dtype(&self) -> Dtype {
        self.steps[0].dtype()
    }

    fn read<'a>(&'a self, row: usize, buffer: &'a mut Vec<f32>) -> Result<&'a [f32]> {
        self.steps[row].read(self.sequence, buffer)
    }

    fn read_f64(&self, row: usize) -> Result<Vec<f64>> {
        self.steps[row].read_f64(self.sequence)
    }
}
