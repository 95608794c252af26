//! Opens a golden as a run.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::sync::Arc;

use xxhash_rust::xxh3::Xxh3;

use crate::run::golden::{CHECKSUM, FORMAT, LARGEST_ID, Record, SEQUENCE_FIELDS, VERSION};
use crate::run::{PartialRow, PartialRows, Run, Scores, Sequence, Start, StoredFloor};
use logitdiff_files::limits;
use logitdiff_files::storage::Source;
use logitdiff_files::tensor::{DenseRows, Tensor, Tensors};
use logitdiff_files::{Error, Result};

const RESTORE: &str = "Restore it, or pack it again with `logitdiff pack`.";

pub fn is_golden(tensors: &Tensors) -> bool {
    tensors
        .metadata
        .get("logitdiff_format")
        .is_some_and(|format| format == FORMAT)
}

pub fn open(
    source: &Source,
    Tensors {
        views, mut metadata, ..
    }: Tensors,
) -> Result<Run> {
    metadata.remove("logitdiff_format");
    let version = metadata.remove("logitdiff_version").unwrap_or_default();
    if !version.parse().is_ok_and(|version| (1..=VERSION).contains(&version)) {
        let cause =
            format!("the golden is in version {version:?} of its format, and this release reads up to {VERSION}");
        return Err(Error::new(cause, "Upgrade logitdiff."));
    }
    if version != "1" || views.contains_key(CHECKSUM) {
        verify(source)?;
    }
    let parse_width = |text: String| {
        text.parse()
            .ok()
            .filter(|width| (1..=LARGEST_ID as usize).contains(width))
    };
    let vocabulary = metadata
        .remove("logitdiff_vocabulary")
        .map(|text| parse_width(text).ok_or_else(|| damaged("vocabulary")));
    let vocabulary = vocabulary.transpose()?;
    let basis = metadata
        .remove("logitdiff_floor")
        .map(|text| serde_json::from_value(text.into()));
    let basis = basis.transpose().map_err(|_| damaged("noise floor"))?;

    let tensor = |name| views.get(name).ok_or_else(|| damaged(name));
    let (sequences, records) = sequences(
        tensor("sequences")?,
        tensor("tokens")?,
        tensor("positions")?,
        vocabulary,
    )?;
    let profile = tensor("floor_profile")?
        .values()?
        .into_iter()
        .map(|log| log as f32)
        .take_while(|log| log.is_finite());
    let floor = basis.map(|basis| StoredFloor {
        records,
        basis,
        profile: profile.collect(),
    });
    Ok(Run {
        name: source.name.to_string(),
        sequences,
        provenance: metadata,
        floor,
        ..Run::default()
    })
}

fn verify(source: &Source) -> Result<()> {
    const PIECE: u64 = 1 << 20;
    let mut stored = [0; size_of::<u64>()];
    let end = source.size().saturating_sub(stored.len() as u64);
    source.read_at(end, &mut stored)?;
    let (mut hash, mut piece) = (Xxh3::new(), Vec::new());
    for start in (0..end).step_by(PIECE as usize) {
        piece.resize((end - start).min(PIECE) as usize, 0);
        source.read_at(start, &mut piece)?;
        hash.update(&piece);
    }
    if hash.digest() != u64::from_le_bytes(stored) {
        return Err(Error::new(
            "the golden is damaged: its contents do not match its checksum",
            RESTORE,
        ));
    }
    Ok(())
}

type Records = Arc<dyn DenseRows>;

fn sequences(
    table: &Tensor,
    tokens: &Tensor,
    positions: &Tensor,
    vocabulary: Option<usize>,
) -> Result<(Vec<Sequence>, Vec<Records>)> {
    let &[total, Record::WIDTH] = positions.shape() else {
        return Err(damaged("positions"));
    };
    let tokens = tokens.values()?;
    let (mut tokens, mut next_row) = (tokens.as_slice(), 0);
    let (mut sequences, mut all_records) = (Vec::new(), Vec::new());
    for fields in table.values()?.as_chunks::<SEQUENCE_FIELDS>().0 {
        let [length, start, rows, generated_from] = fields.map(|field| (field >= 0.0).then_some(field as u32 as usize));
        let rows = rows
            .filter(|rows| next_row + rows <= total)
            .ok_or_else(|| damaged("sequences"))?;
        if start.is_some_and(|start| (start + rows) as u64 > limits::POSITIONS) {
            return Err(damaged("sequences"));
        }
        let own_tokens = length
            .map(|length| tokens.split_off(..length).ok_or_else(|| damaged("tokens")))
            .transpose()?;
        let records = positions.clone().rows(next_row..next_row + rows)?;
        next_row += rows;
        sequences.push(Sequence {
            tokens: own_tokens.map(|tokens| tokens.iter().map(|&token| token as u32).collect()),
            start: start.map_or(Start::FromEnd, Start::At),
            generated_from,
            scores: match vocabulary {
                Some(vocabulary) => Scores::Sketched {
                    records: records.clone(),
                    vocabulary,
                },
                None => Scores::Partial(Arc::new(PartialRecords(records.clone()))),
            },
            states: BTreeMap::new(),
        });
        all_records.push(records);
    }
    Ok((sequences, all_records))
}

fn damaged(part: &str) -> Error {
    Error::new(format!("the golden is damaged in its {part}"), RESTORE)
}

struct PartialRecords(Records);

impl PartialRows for PartialRecords {
    fn rows(&self) -> usize {
        self.0.rows()
    }

    fn read(&self, row: usize) -> Result<Cow<'_, PartialRow>> {
        Ok(Cow::Owned(Record::read(self.0.as_ref(), row)?.partial()))
    }
}
