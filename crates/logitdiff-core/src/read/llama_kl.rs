//! The base file of `llama-perplexity --kl-divergence-base`: logprobs in 16 bits, for the second half of each chunk.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::sync::Arc;

use super::contents::Contents;
use super::options::ReadOptions;
use crate::run::{Logprob, PartialRow, PartialRows, Run, Scores, Sequence, Start};
use logitdiff_files::fields::Fields;
use logitdiff_files::formats::damaged;
use logitdiff_files::limits;
use logitdiff_files::storage::Source;
use logitdiff_files::{Error, Result};

const MAGIC: &[u8] = b"_logits_";

/// The BOS of Llama 2 and Mistral, Gemma, Llama 3 and Llama 4.
const COMMON_BOS: &[u32] = &[1, 2, 128_000, 200_000];

pub fn matches(head: &[u8]) -> bool {
    head.starts_with(MAGIC)
}

pub fn parse(source: &Source, options: &ReadOptions) -> Result<Contents> {
    let mut fields = Fields::new(source, MAGIC.len() as u64);
    let (context, vocabulary, chunks) = (fields.unsigned(4)?, fields.unsigned(4)?, fields.unsigned(4)?);
    if context < 3 || vocabulary == 0 {
        return Err(damaged(
            "header",
            format!("it has chunks of {context} tokens from a vocabulary of {vocabulary}"),
        ));
    }
    limits::check("values in a row", vocabulary, limits::ROW_WIDTH)?;
    limits::check("sequences", chunks, limits::SEQUENCES)?;
    limits::check("positions", chunks * context, limits::POSITIONS)?;
    let token = |_| match fields.unsigned(4)? {
        id if id < vocabulary => Ok(id as u32),
        id => Err(damaged(
            "header",
            format!("token {id} is outside the vocabulary of {vocabulary}"),
        )),
    };
    let mut tokens = (0..chunks * context).map(token).collect::<Result<Vec<u32>>>()?;
    let mut run = Run::default();
    restore_bos(&mut tokens, context as usize, options, &mut run.notes)?;
    let (start, vocabulary) = (context as usize / 2, vocabulary as usize);
    for tokens in tokens.chunks_exact(context as usize) {
        let actual = tokens[start + 1..].to_vec();
        let rows = Rows {
            data: fields.window(actual.len() as u64 * row_bytes(vocabulary))?,
            vocabulary,
            actual,
        };
        run.sequences.push(Sequence {
            tokens: Some(tokens.to_vec()),
            start: Start::At(start),
            generated_from: None,
            scores: Scores::Partial(Arc::new(rows)),
            states: BTreeMap::new(),
        });
    }
    Ok(Contents {
        took_choice: true,
        ..Contents::of_run("llama.cpp KL base file", run)
    })
}

/// A model that adds a BOS saw it in place of each chunk's first token, and the file does not say whether it does.
fn restore_bos(tokens: &mut [u32], context: usize, options: &ReadOptions, notes: &mut Vec<String>) -> Result<()> {
    let Some((&mut first, rest)) = tokens.split_first_mut() else {
        return Ok(());
    };
    let adds_bos = match options.select.as_deref() {
        Some("bos") => true,
        Some("no-bos") => false,
        Some(other) => {
            return Err(Error::new(
                format!("{other:?} is no choice here"),
                "Write FILE#bos or FILE#no-bos.",
            ));
        }
        None if rest.len() < context => false,
        None if COMMON_BOS.contains(&first) && !rest.contains(&first) => {
            notes.push(format!(
                "Took token {first} as a BOS that began every chunk; if it is not, write FILE#no-bos."
            ));
            true
        }
        None => {
            notes.push("Took the model as one that adds no BOS; if it does, write FILE#bos.".to_owned());
            false
        }
    };
    if adds_bos {
        tokens.iter_mut().step_by(context).for_each(|token| *token = first);
    }
    Ok(())
}

fn row_bytes(vocabulary: usize) -> u64 {
    8 + 2 * vocabulary.next_multiple_of(2) as u64
}

struct Rows {
    data: Source,
    vocabulary: usize,
    /// The token that each row scores.
    actual: Vec<u32>,
}

impl PartialRows for Rows {
    fn rows(&self) -> usize {
        self.actual.len()
    }

    /// A logprob is `lowest + step * level`. Level 0 is everything 16 nats or more under the best: a bound.
    fn read(&self, row: usize) -> Result<Cow<'_, PartialRow>> {
        let length = row_bytes(self.vocabulary);
        let bytes = self.data.bytes(row as u64 * length, length)?;
        let [step, lowest] = [0, 1].map(|index| f32::from_le_bytes(bytes.as_chunks().0[index]));
        let levels = &bytes[8..].as_chunks().0[..self.vocabulary];
        let logprob = |level: u16| lowest + step * f32::from(level);
        let listed = levels
            .iter()
            .map(|&level| u16::from_le_bytes(level))
            .zip(0_u32..)
            .filter(|&(level, _)| level > 0);
        let mut listed: Vec<(u16, u32)> = listed.collect();
        listed.sort_by_key(|&(level, _)| std::cmp::Reverse(level));
        let actual = match u16::from_le_bytes(levels[self.actual[row] as usize]) {
            0 if lowest.is_finite() => Logprob::AtMost(lowest + step / 2.0),
            level => Logprob::Exact(logprob(level)),
        };
        let top = listed.into_iter().map(|(level, id)| (id, logprob(level))).collect();
        Ok(Cow::Owned(PartialRow {
            actual: Some(actual),
            top,
            step,
        }))
    }
}
