//! From named tensors to responses.
//!
//! A key may stand anywhere in a tensor's name, so `samples.3.log_probs`, `rollout_data.log_probs.3` and row 3 of
//! `log_probs` are all the fourth sequence's.

use std::collections::BTreeMap;

use super::layouts::{ATTENTION_MASK, Alignment, Keys, Layout, PROMPT_MASK, RL_WEIGHTS, SEQUENCE_MASK, TOOL_MASK};
use crate::batch::{Batch, Response, Token};
use logitdiff_core::internal::judge::Logprobs;
use logitdiff_core::internal::parallel::map_jobs;
use logitdiff_core::internal::wording::count;
use logitdiff_files::limits;
use logitdiff_files::names::natural_key;
use logitdiff_files::tensor::Tensor;
use logitdiff_files::{Error, Flag, Result, message};

pub type Views = BTreeMap<String, Tensor>;

const SAME_TOKENS: &str = "Save each side's logprob of the same tokens, and a mask as long. With context parallelism, \
    gather them first.";

/// The rows under one key.
struct Column<'a> {
    key: &'a str,
    rows: Vec<Tensor>,
}

struct Columns<'a> {
    trainer: Column<'a>,
    sampler: Column<'a>,
    masks: Vec<Column<'a>>,
    tokens: Option<Column<'a>>,
    attention: Option<Column<'a>>,
    prompt: Option<Column<'a>>,
    /// For each sequence, or empty.
    is_kept: Vec<bool>,
    alignment: Alignment,
}

/// One sequence's values, in columns that are each about one token and end at the last.
struct Aligned {
    trainer: Vec<f32>,
    sampler: Vec<f32>,
    masks: Vec<Vec<f32>>,
}

/// Where the tensors lack a side, the error is of the kind `Mismatch`.
pub fn batch_of(views: &Views, keys: &Keys, threads: usize) -> Result<Batch> {
    let layout = keys.layout(|key| named(views, key).next().is_some());
    let columns = Columns::find(views, keys, &layout)?;
    let sequences = columns.trainer.rows.len();
    let read = |number: usize| match columns.response(number) {
        Err(error) if sequences > 1 => Err(error.at(format!("sequence {number}"))),
        response => response,
    };
    let responses = map_jobs((0..sequences).collect(), threads, read)?;
    let responses: Vec<Response> = responses.into_iter().flatten().collect();
    let is_copy = |response: &Response| response.logprobs().all(|logprobs| logprobs.difference() == 0.0);
    if layout.alignment == Alignment::AllAhead && responses.iter().all(is_copy) {
        let cause = "the sampler's logprobs have been overwritten by the trainer's";
        return Err(Error::mismatch(cause, layout.sampler_setting));
    }
    Ok(Batch {
        responses,
        sequences,
        layout: layout.name,
        trainer_setting: layout.trainer_setting,
        sampler_setting: layout.sampler_setting,
        has_mask: !columns.masks.is_empty() || columns.attention.is_some(),
    })
}

/// The tensors with `key` as one or more whole parts of their names.
fn named<'a>(views: &'a Views, key: &'a str) -> impl Iterator<Item = (&'a String, &'a Tensor)> {
    views.iter().filter(move |(name, _)| {
        name.match_indices(key).any(|(at, _)| {
            let (before, after) = (&name[..at], &name[at + key.len()..]);
            (before.is_empty() || before.ends_with('.')) && (after.is_empty() || after.starts_with('.'))
        })
    })
}

impl<'a> Column<'a> {
    fn find(views: &Views, key: &'a str) -> Result<Option<Self>> {
        let mut tensors: Vec<(&String, &Tensor)> = named(views, key).collect();
        tensors.sort_by_cached_key(|(name, _)| natural_key(name));
        let mut rows = Vec::new();
        for (name, tensor) in &tensors {
            let sequences = match *tensor.shape() {
                [_] => (*tensor).clone().with_axis(0),
                [_, _] => (*tensor).clone(),
                [_, _, 1] => (*tensor).clone().swap_axes(0, 2).select(0).swap_axes(0, 1),
                _ => {
                    return Err(Error::new(
                        format!("{name:?} is {tensor}"),
                        "Save it as [sequence, token].",
                    ));
                }
            };
            limits::check(
                "sequences",
                (rows.len() + sequences.shape()[0]) as u64,
                limits::SEQUENCES,
            )?;
            rows.extend((0..sequences.shape()[0]).map(|row| sequences.select(row)));
        }
        Ok((!tensors.is_empty()).then_some(Self { key, rows }))
    }

    /// The values of a row that must be `length` long, as the trainer's is.
    fn row(&self, number: usize, length: usize, trainer: &str) -> Result<Vec<f32>> {
        let values = self.rows[number].floats()?;
        if values.len() != length {
            let cause = format!(
                "{:?} has {}, but {trainer:?} has {length}",
                self.key,
                count(values.len(), "value")
            );
            return Err(Error::new(cause, SAME_TOKENS));
        }
        Ok(values)
    }
}

impl<'a> Columns<'a> {
    fn find(views: &Views, keys: &Keys, layout: &Layout<'a>) -> Result<Self> {
        let find = |key| Column::find(views, key);
        let (trainer, sampler) = match (find(layout.trainer)?, find(layout.sampler)?) {
            (Some(trainer), Some(sampler)) => (trainer, sampler),
            (None, Some(_)) if keys.trainer.is_none() => {
                return Err(lacks("trainer", layout.trainer, layout.trainer_setting));
            }
            (Some(_), None) if keys.sampler.is_none() => {
                return Err(lacks("sampler", layout.sampler, layout.sampler_setting));
            }
            _ => return Err(no_dump(views, keys)),
        };
        let mut given = [&keys.mask, &keys.tokens].into_iter().flatten();
        if let Some(key) = given.find(|key| named(views, key).next().is_none()) {
            return Err(Error::new(
                format!("it has no {key:?}; it holds {}", listing(views)),
                "Give one of those.",
            ));
        }
        let mut is_kept = Vec::new();
        for row in find(SEQUENCE_MASK)?.iter().flat_map(|column| &column.rows) {
            is_kept.extend(row.floats()?.iter().map(|&weight| weight != 0.0));
        }
        let columns = Self {
            trainer,
            sampler,
            masks: [find(layout.mask)?, find(TOOL_MASK)?, find(RL_WEIGHTS)?]
                .into_iter()
                .flatten()
                .collect(),
            tokens: find(layout.tokens[0])?.or(find(layout.tokens[1])?),
            attention: find(ATTENTION_MASK)?,
            prompt: find(PROMPT_MASK)?,
            is_kept,
            alignment: layout.alignment,
        };
        columns.check_counts()?;
        Ok(columns)
    }

    fn check_counts(&self) -> Result<()> {
        let optional = [&self.tokens, &self.attention, &self.prompt].into_iter().flatten();
        let columns = [&self.sampler].into_iter().chain(&self.masks).chain(optional);
        let mut counts = columns
            .map(|column| (column.key, column.rows.len()))
            .chain((!self.is_kept.is_empty()).then_some((SEQUENCE_MASK, self.is_kept.len())));
        let sequences = self.trainer.rows.len();
        match counts.find(|&(_, own)| own != sequences) {
            Some((key, own)) => {
                let cause = format!(
                    "{key:?} has {}, but {:?} has {sequences}",
                    count(own, "sequence"),
                    self.trainer.key
                );
                Err(Error::new(cause, SAME_TOKENS))
            }
            None => Ok(()),
        }
    }

    fn aligned(&self, number: usize) -> Result<Aligned> {
        let mut trainer = self.trainer.rows[number].floats()?;
        let length = trainer.len();
        let mut sampler = self.sampler.row(number, length, self.trainer.key)?;
        let mut masks = Vec::new();
        for mask in &self.masks {
            let has_first_token = self.alignment == Alignment::LongerMask && mask.rows[number].count() == length + 1;
            let skipped = usize::from(has_first_token);
            masks.push(mask.row(number, length + skipped, self.trainer.key)?.split_off(skipped));
        }

        let mut ahead = Vec::new();
        match self.alignment {
            Alignment::Same | Alignment::LongerMask => {}
            Alignment::TrainerAhead => ahead.push(&mut trainer),
            Alignment::AllAhead => {
                ahead.extend([&mut trainer, &mut sampler]);
                ahead.extend(&mut masks);
            }
        }
        for values in ahead {
            values.rotate_right(length.min(1));
        }
        Ok(Aligned {
            trainer,
            sampler,
            masks,
        })
    }

    /// None where the masks keep nothing of it.
    fn response(&self, number: usize) -> Result<Option<Response>> {
        if self.is_kept.get(number) == Some(&false) {
            return Ok(None);
        }
        let Aligned {
            trainer,
            sampler,
            mut masks,
        } = self.aligned(number)?;
        let length = trainer.len();
        let row_of = |column: &Option<Column>| column.as_ref().map(|column| column.rows[number].floats()).transpose();
        let attention = row_of(&self.attention)?.filter(|attention| attention.len() >= length);
        if masks.is_empty() {
            // Without any mask, the sampler's placeholder of 0 shows where it sampled nothing.
            masks.push(
                attention
                    .as_ref()
                    .map_or(&sampler[..], |attention| &attention[attention.len() - length..])
                    .to_vec(),
            );
        }

        let kept = || (0..length).filter(|&column| masks.iter().all(|mask| mask[column] != 0.0));
        let Some(first) = kept().next() else { return Ok(None) };
        let mut tokens = Vec::with_capacity(kept().count());
        for column in kept() {
            let logprobs = Logprobs {
                sampler: sampler[column],
                rescorer: trainer[column],
            };
            tokens.push(Token {
                position: (column - first) as u32,
                logprobs,
            });
        }

        let ids = row_of(&self.tokens)?
            .filter(|ids| ids.len() >= length)
            .unwrap_or_default();
        let first_id = ids.len().saturating_sub(length) + first;
        let attended = |mask: &[f32]| mask.iter().filter(|&&value| value != 0.0).count();
        let prompt_length = match (attention, row_of(&self.prompt)?) {
            (Some(attention), _) => attended(&attention[..attention.len() - length + first]),
            (_, Some(prompt)) => attended(&prompt) + first,
            _ => first_id,
        };
        let ids = if ids.iter().any(|id| id.is_nan()) {
            Vec::new()
        } else {
            ids.iter().map(|&id| id as u32).collect()
        };
        Ok(Some(Response {
            number,
            rank: None,
            tokens,
            prompt_length: prompt_length as u32,
            ids,
            first_id,
        }))
    }
}

fn lacks(side: &str, key: &str, setting: &str) -> Error {
    Error::mismatch(format!("it lacks the {side}'s logprobs, {key:?}"), setting)
}

fn no_dump(views: &Views, keys: &Keys) -> Error {
    let mut given = [&keys.trainer, &keys.sampler].into_iter().flatten();
    let cause = match given.find(|key| named(views, key).next().is_none()) {
        Some(key) => format!("it has no {key:?}"),
        None => "it has no trainer's and sampler's logprobs under any known names".to_owned(),
    };
    Error::mismatch(
        format!("{cause}; it holds {}", listing(views)),
        message!(
            "Name the two with {} and {}, and the loss mask with {}.",
            Flag::named("trainer-key").in_python("trainer"),
            Flag::named("sampler-key").in_python("sampler"),
            Flag::named("mask-key").in_python("mask")
        ),
    )
}

/// The names without the numbers of their sequences.
fn listing(views: &Views) -> String {
    const LISTED: usize = 16;
    let mut names: Vec<&str> = Vec::new();
    for name in views
        .keys()
        .filter_map(|name| name.rsplit('.').find(|part| part.parse::<usize>().is_err()))
    {
        if !names.contains(&name) && names.len() < LISTED {
            names.push(name);
        }
    }
    if names.is_empty() {
        "no named list of numbers".to_owned()
    } else {
        format!("{names:?}")
    }
}
