use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Mutex;

use bytemuck::Zeroable;
use serde_json::json;

use super::record::{LARGEST_ID, Record, TOP_ENTRIES};
use super::{FORMAT, SEQUENCE_FIELDS, VERSION};
use crate::align::{Alignment, Pair, align};
use crate::control::{Control, Progress, for_each_job};
use crate::measure::kernel::{SKETCH_RANGES, Sketcher};
use crate::measure::{Buffers, POSITIONS_A_JOB, Reader, Request, Row, Terms, View, loudest};
use crate::run::{Basis, Run, Scores, Sequence, Start};
use crate::write::AtomicFile;
use crate::{Error, Options, Precision, Result};

/// How many records are in memory before they are written.
const BATCH: usize = 2048;

pub fn pack_with(
    reference: &Run,
    baselines: &[Run],
    precision: Option<Precision>,
    path: &Path,
    control: Control,
) -> Result<()> {
    check(reference, baselines)?;
    let mut file = AtomicFile::create(path)?;
    // Aligning the reference with itself places the baselines beside it.
    let options = Options::default();
    let mut alignment = align(reference, reference, baselines, &options, control)?;
    alignment.basis = alignment.basis.min(Basis::Sketch);
    let width = reference.sequences[0].scores.width().and(alignment.width);
    let profiles = Mutex::default();
    let mut reader = Reader::new(&alignment, &options, &profiles);
    reader.sketcher = width.map(Sketcher::new);

    let positions: Vec<(&Pair, usize)> =
        alignment.pairs.iter().flat_map(|pair| pair.positions.clone().map(move |position| (pair, position))).collect();
    let tokens: Vec<u32> = reference.sequences.iter().flat_map(|sequence| sequence.tokens.clone()).flatten().collect();
    let sequences: Vec<i64> = reference.sequences.iter().flat_map(sequence_fields).collect();
    let metadata = metadata(&alignment, precision, width);
    file.append(&header(&metadata, sequences.len(), tokens.len(), positions.len()))?;
    file.append(&sequences.iter().flat_map(|field| field.to_le_bytes()).collect::<Vec<_>>())?;
    file.append(&tokens.iter().flat_map(|token| token.to_le_bytes()).collect::<Vec<_>>())?;

    let progress = Progress::new(control, positions.len());
    let mut floors = 0;
    for batch in positions.chunks(BATCH) {
        let mut records = vec![Record::zeroed(); batch.len()];
        let jobs = batch.chunks(POSITIONS_A_JOB).zip(records.chunks_mut(POSITIONS_A_JOB)).collect();
        for_each_job(jobs, |buffers: &mut Buffers, (positions, records): (&[_], &mut [_])| {
            for (&(pair, position), slot) in positions.iter().zip(records) {
                *slot = record(&reader, pair, position, buffers)?;
            }
            progress.advance(positions.len())
        })?;
        floors += records.iter().filter(|record| record.noise().is_some()).count();
        file.append(&little_endian(bytemuck::cast_slice(&records)))?;
    }
    if let Some(baseline) = baselines.first().filter(|_| floors == 0) {
        let cause = "it has no sound row in common with the reference";
        return Err(Error::new(cause, "Compare the two with `logitdiff compare` to see why.").in_file(&baseline.name));
    }
    let mut profile = profiles.into_inner().unwrap_or_default()[1].logarithms();
    profile.resize(SKETCH_RANGES, f32::NAN);
    file.append(&little_endian(&profile))?;
    file.commit()
}

fn check(reference: &Run, baselines: &[Run]) -> Result<()> {
    let is_sketched = |sequence: &Sequence| matches!(sequence.scores, Scores::Sketched { .. });
    for run in [reference].into_iter().chain(baselines) {
        if run.floor.is_some() || run.sequences.iter().any(is_sketched) {
            return Err(Error::new("it is a golden already", "Pack the run that it was made from.").in_file(&run.name));
        }
    }
    if !reference.spellings.is_empty() {
        let cause = "it names its tokens by text, and a golden needs their ids";
        return Err(Error::new(cause, "Record it again with `logitdiff record URL`.").in_file(&reference.name));
    }
    Ok(())
}

fn record(reader: &Reader, pair: &Pair, position: usize, buffers: &mut Buffers) -> Result<Record> {
    let (run, next) = (&reader.alignment.reference, pair.token(position + 1));
    let width = reader.alignment.width.unwrap_or(0);
    let request = Request { row: position - pair.reference.first_row, next, width, top: TOP_ENTRIES, paired: false };
    let row = Row::read(&run.sequences[pair.reference.sequence].scores, request, &mut buffers.reference)?;
    let refuse = |cause| {
        let place = format!("sequence {}, position {position}", pair.reference.sequence);
        Err(Error::new(cause, "A golden needs a sound reference: check the code that wrote it.")
            .at(place)
            .in_file(&run.name))
    };
    if row.summary.broken > 0 || (row.summary.top.is_empty() && !row.is_partial()) {
        return refuse("the row holds NaN or infinity");
    }
    if row.summary.top.iter().any(|entry| entry.id >= LARGEST_ID) {
        return refuse("a token id is too large for a golden");
    }
    let mut record = Record::of(&row, reader.sketcher.as_ref());

    // The baseline is measured against the record, the way that candidates will be.
    let kept = if row.is_partial() { Row::partial(&record.partial(), next, true) } else { Row::sketched(record, next) };
    let baselines = reader.baselines(pair, position, &mut buffers.baselines)?;
    let basis = reader.basis();
    let view = View::new(basis, [&kept].into_iter().chain(baselines.iter().map(|baseline| &baseline.row)));
    let terms = Terms { basis, view: &view, sketcher: reader.sketcher.as_ref(), rtol: 0.0 };
    if let Some((baseline, comparison)) = loudest(&kept, &baselines, &terms) {
        record.set_floor(&baseline.row, baseline.same_next, &comparison.gap);
        if let Ok(mut profiles) = reader.profiles.lock() {
            profiles[1].add_ranges(&kept, &comparison.range_errors);
        }
    }
    Ok(record)
}

fn sequence_fields(sequence: &Sequence) -> [i64; SEQUENCE_FIELDS] {
    let start = if let Start::At(position) = sequence.start { Some(position) } else { None };
    [sequence.tokens.as_ref().map(Vec::len), start, Some(sequence.scores.rows()), sequence.generated_from]
        .map(|field| field.map_or(-1, |value| value as i64))
}

fn metadata(alignment: &Alignment, precision: Option<Precision>, width: Option<usize>) -> BTreeMap<String, String> {
    let mut metadata = alignment.reference.provenance.clone();
    let mut set = |key: &str, value: String| metadata.insert(key.to_owned(), value);
    set("logitdiff_format", FORMAT.to_owned());
    set("logitdiff_version", VERSION.to_string());
    width.map(|width| set("logitdiff_vocabulary", width.to_string()));
    precision.map(|precision| set("candidate_precision", precision.to_string()));
    if let Some(baseline) = alignment.baselines.first() {
        set("logitdiff_floor", json!(alignment.basis).as_str().unwrap_or_default().to_owned());
        for (key, value) in &baseline.provenance {
            set(&format!("baseline_{key}"), value.clone());
        }
    }
    metadata
}

/// The `safetensors` crate wants whole tensors in memory, and the records are written as they are made.
fn header(metadata: &BTreeMap<String, String>, fields: usize, tokens: usize, positions: usize) -> Vec<u8> {
    let tensors = [
        ("sequences", "I64", 8, vec![fields / SEQUENCE_FIELDS, SEQUENCE_FIELDS]),
        ("tokens", "U32", 4, vec![tokens]),
        ("positions", "F32", 4, vec![positions, Record::WIDTH]),
        ("floor_profile", "F32", 4, vec![SKETCH_RANGES]),
    ];
    let mut header = json!({ "__metadata__": metadata });
    let mut offset = 0;
    for (name, dtype, size, shape) in tensors {
        let end = offset + size * shape.iter().product::<usize>();
        header[name] = json!({ "dtype": dtype, "shape": shape, "data_offsets": [offset, end] });
        offset = end;
    }
    let mut text = header.to_string().into_bytes();
    text.resize(text.len().next_multiple_of(8), b' ');
    [(text.len() as u64).to_le_bytes().as_slice(), &text].concat()
}

fn little_endian(values: &[f32]) -> Vec<u8> {
    values.iter().flat_map(|value| value.to_le_bytes()).collect()
}
