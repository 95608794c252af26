//! A few values of each of a run's rows. A search for causes tries thousands of hypotheses, and needs no more than
//! that.

use crate::measure::kernel::top_entries;
use crate::run::golden::Record;
use crate::run::{Basis, Logprob, PartialRow, Run, SPELLED_TOKEN_BIT, Scores, Sequence, Start, is_number};
use logitdiff_files::{Error, Result};

/// Of a whole row: its likeliest tokens, where a cap or a scale shows most, and ids spread over the vocabulary.
const TOP_COLUMNS: usize = 8;
const SPREAD_COLUMNS: usize = 504;
/// The most that are kept of a list of logprobs.
const LISTED_COLUMNS: usize = 32;

/// One sequence. `ids` and `values` are [row, column], and a value that the run does not give is NaN.
pub struct Excerpt {
    pub first_position: usize,
    pub columns: usize,
    pub ids: Vec<u32>,
    pub values: Vec<f32>,
}

/// Every sequence's token ids, which a model needs to score it again.
pub fn token_ids(run: &Run) -> Result<Vec<Vec<u32>>> {
    let named = |sequence: &Sequence| {
        // An unknown token has this bit too.
        sequence
            .tokens
            .clone()
            .filter(|ids| !ids.is_empty() && ids.iter().all(|id| id & SPELLED_TOKEN_BIT == 0))
    };
    run.sequences.iter().map(named).collect::<Option<_>>().ok_or_else(|| {
        let cause = "it does not hold the id of every token, so nothing else can score the same ones";
        Error::usage(cause, "Save `input_ids` or `tokens` with it.").in_file(&run.name)
    })
}

/// Ids from `vocabulary` on are left out.
pub fn excerpts(run: &Run, vocabulary: usize) -> Result<Vec<Excerpt>> {
    let columns = match run.basis()? {
        Basis::Dense => TOP_COLUMNS + SPREAD_COLUMNS,
        Basis::Sketch | Basis::TopK => LISTED_COLUMNS,
        Basis::ActualToken => 1,
    };
    let mut excerpts = Vec::new();
    let mut buffer = Vec::new();
    for (sequence, tokens) in run.sequences.iter().zip(token_ids(run)?) {
        let first_position = match sequence.start {
            Start::At(position) => position,
            Start::FromEnd => tokens.len().saturating_sub(sequence.scores.rows()),
        };
        let mut excerpt = Excerpt {
            first_position,
            columns,
            ids: Vec::new(),
            values: Vec::new(),
        };
        for row in 0..sequence.scores.rows().min(tokens.len().saturating_sub(first_position)) {
            let next = tokens.get(first_position + row + 1).copied();
            let entries = match &sequence.scores {
                Scores::Dense(rows) => sampled(rows.read(row, &mut buffer)?, vocabulary),
                Scores::Sketched { records, .. } => Record::read(records.as_ref(), row)?.top(),
                Scores::Partial(rows) => listed(rows.read(row)?.into_owned(), next, columns),
            };
            for (id, value) in entries
                .into_iter()
                .chain(std::iter::repeat((0, f32::NAN)))
                .take(columns)
            {
                let is_usable = (id as usize) < vocabulary && is_number(value);
                excerpt.ids.push(if is_usable { id } else { 0 });
                excerpt.values.push(if is_usable { value } else { f32::NAN });
            }
        }
        excerpts.push(excerpt);
    }
    Ok(excerpts)
}

fn sampled(row: &[f32], vocabulary: usize) -> Vec<(u32, f32)> {
    let row = &row[..row.len().min(vocabulary)];
    let top = top_entries(row, TOP_COLUMNS).into_iter().map(|entry| entry.id as usize);
    let spread = (0..SPREAD_COLUMNS).map(|column| column * row.len() / SPREAD_COLUMNS);
    spread.chain(top).map(|id| (id as u32, row[id])).collect()
}

fn listed(row: PartialRow, next: Option<u32>, columns: usize) -> Vec<(u32, f32)> {
    let actual = next.zip(row.actual.and_then(Logprob::exact));
    if columns == 1 {
        actual.into_iter().chain(row.top).collect()
    } else {
        row.top
    }
}

/// All rows of one of a sequence's states, end to end.
pub fn state_rows(run: &Run, sequence: usize, name: &str) -> Result<Option<Vec<f32>>> {
    let Some(rows) = run
        .sequences
        .get(sequence)
        .and_then(|sequence| sequence.states.get(name))
    else {
        return Ok(None);
    };
    let (mut values, mut buffer) = (Vec::new(), Vec::new());
    for row in 0..rows.rows() {
        values.extend_from_slice(rows.read(row, &mut buffer)?);
    }
    Ok(Some(values))
}
