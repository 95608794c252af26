//! Each row's likeliest tokens as two tensors, as `torch.topk` gives them.

use std::borrow::Cow;
use std::sync::Arc;

use super::names::Views;
use crate::run::golden::LARGEST_ID;
use crate::run::{Logprob, PartialRow, PartialRows, Scores, Sequence, Start, is_masked};
use logitdiff_files::tensor::{DenseRows, Dtype, Element, Tensor};
use logitdiff_files::{Error, Result};

pub const PREFIXES: [&str; 3] = ["topk_", "top_k_", "top_"];
pub const VALUES: [&str; 5] = ["logprobs", "log_probs", "logps", "logits", "values"];
pub const IDS: [&str; 4] = ["ids", "token_ids", "indices", "tokens"];

pub struct Names<'a> {
    pub values: &'a str,
    pub ids: &'a str,
}

pub fn find(views: &Views) -> Option<Names<'_>> {
    let first_of = |endings: &[&str]| {
        let mut names = PREFIXES
            .iter()
            .flat_map(|prefix| endings.iter().map(move |ending| format!("{prefix}{ending}")));
        names.find_map(|name| Some(views.get_key_value(&name)?.0.as_str()))
    };
    Some(Names {
        values: first_of(&VALUES)?,
        ids: first_of(&IDS)?,
    })
}

/// Whether `name` is that of the likeliest tokens' ids, such as `topk_ids` or `top5_tokens`.
pub fn is_ids(name: &str) -> bool {
    let Some((depth, ending)) = name.strip_prefix("top").and_then(|rest| rest.split_once('_')) else {
        return false;
    };
    let is_depth = depth == "k" || depth.bytes().all(|byte| byte.is_ascii_digit());
    is_depth && IDS.contains(&ending.trim_start_matches("k_"))
}

/// Where the likeliest tokens' ids are all that a run holds, returns its tensors with values for them. The values only
/// keep the order, and are never compared.
pub fn with_ranks_as_values(views: &Views) -> Result<Option<Views>> {
    let has_floats = views.values().any(|view| view.float_type().is_ok());
    let Some((_, ids)) = views.iter().find(|(name, _)| !has_floats && is_ids(name)) else {
        return Ok(None);
    };
    let depth = ids.shape().last().copied().unwrap_or(1);
    let values: Vec<f32> = (0..ids.count()).map(|index| -1.0 - (index % depth) as f32).collect();
    let values = Tensor::from_native("ranks", Arc::new(values), Element::Float(Dtype::F32), ids.shape())?;
    let mut completed = views.clone();
    completed.retain(|name, _| !is_ids(name));
    completed.insert("topk_ids".to_owned(), ids.clone());
    completed.insert("topk_values".to_owned(), values);
    Ok(Some(completed))
}

/// The ids as floats, so that they can be laid out in sequences just as the values are.
pub fn ids_as_floats(views: &Views, names: &Names) -> Result<Tensor> {
    let (ids, values) = (&views[names.ids], &views[names.values]);
    if ids.shape() != values.shape() {
        let cause = format!("{:?} is {ids}, but {:?} is {values}", names.ids, names.values);
        return Err(Error::new(cause, "Save both as [batch, position, k]."));
    }
    let numbers = ids
        .values()
        .map_err(|error| error.at(format!("tensor {:?}", names.ids)))?;
    if let Some(id) = numbers
        .iter()
        .find(|id| id.fract() != 0.0 || **id >= f64::from(LARGEST_ID))
    {
        return Err(Error::new(
            format!("{:?} holds {id}, which is not a token id", names.ids),
            "Save token ids as whole numbers.",
        ));
    }
    let floats: Vec<f32> = numbers.into_iter().map(|id| id as f32).collect();
    Tensor::from_native(names.ids, Arc::new(floats), Element::Float(Dtype::F32), ids.shape())
}

/// Makes one sequence of the two that its values and its ids were read into.
pub fn join(values: Sequence, ids: Sequence) -> Sequence {
    let (Scores::Dense(value_rows), Scores::Dense(id_rows)) = (values.scores.clone(), ids.scores) else {
        unreachable!("tensors are read as dense rows")
    };
    let next_tokens = match (values.start, &values.tokens) {
        (Start::At(first), Some(tokens)) => tokens.iter().skip(first + 1).copied().collect(),
        _ => Vec::new(),
    };
    Sequence {
        scores: Scores::Partial(Arc::new(TopRows {
            values: value_rows,
            ids: id_rows,
            next_tokens,
        })),
        ..values
    }
}

struct TopRows {
    values: Arc<dyn DenseRows>,
    ids: Arc<dyn DenseRows>,
    next_tokens: Vec<u32>,
}

impl PartialRows for TopRows {
    fn rows(&self) -> usize {
        self.values.rows()
    }

    fn read(&self, row: usize) -> Result<Cow<'_, PartialRow>> {
        let (mut id_buffer, mut value_buffer) = (Vec::new(), Vec::new());
        let entries = self
            .ids
            .read(row, &mut id_buffer)?
            .iter()
            .zip(self.values.read(row, &mut value_buffer)?);
        // A short list is padded with a negative id or a masked value.
        let entries = entries.filter(|(id, value)| **id >= 0.0 && !is_masked(**value));
        let mut top: Vec<(u32, f32)> = entries.map(|(&id, &value)| (id as u32, value)).collect();
        top.sort_by_key(|&(id, _)| id);
        top.dedup_by_key(|&mut (id, _)| id);
        top.sort_by(|(_, a), (_, b)| b.total_cmp(a));
        let actual = top.iter().find(|(id, _)| Some(id) == self.next_tokens.get(row));
        Ok(Cow::Owned(PartialRow {
            actual: actual.map(|&(_, value)| Logprob::Exact(value)),
            top,
            step: 0.0,
        }))
    }
}
