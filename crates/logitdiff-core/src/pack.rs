//! Packs a reference and its noise floor into a golden: a small file that stands for both in later comparisons.
//!
//! Each row of the reference becomes one `Record`, with the baseline's distance from it. `run::golden` has the layout.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Mutex;

use serde_json::json;
use xxhash_rust::xxh3::Xxh3;

use crate::align::{Alignment, Pair, align};
use crate::control::{Control, Progress};
use crate::measure::kernel::Sketcher;
use crate::measure::{Buffers, Gap, POSITIONS_A_JOB, Profile, Reader, Request, Row, Terms, View, noise, stored};
use crate::options::Options;
use crate::parallel::{cores, for_each_job};
use crate::precision::Precision;
use crate::read::refuse_overwriting;
use crate::run::golden::{CHECKSUM, FORMAT, LARGEST_ID, Record, SEQUENCE_FIELDS, SKETCH_RANGES, TOP_ENTRIES, VERSION};
use crate::run::{Basis, Logprob, Run, Scores, Sequence, Start};
use logitdiff_files::atomic::AtomicFile;
use logitdiff_files::formats::Header;
use logitdiff_files::tensor::{Dtype, Element};
use logitdiff_files::{Error, Result};

/// How many records are in memory before they are written.
const BATCH: usize = 2048;

/// Writes a golden: a small file that stands for `reference` and for the noise floor of `baselines`. `precision` is the
/// arithmetic that its candidates are meant to use.
pub fn pack(reference: &Run, baselines: &[Run], precision: Option<Precision>, path: impl AsRef<Path>) -> Result<()> {
    pack_with(reference, baselines, precision, path.as_ref(), Control::default())
}

/// The same with progress, and a way to stop.
pub fn pack_with(
    reference: &Run,
    baselines: &[Run],
    precision: Option<Precision>,
    path: &Path,
    control: Control,
) -> Result<()> {
    check(reference, baselines)?;
    refuse_overwriting(
        [path],
        [reference].into_iter().chain(baselines).flat_map(|run| &run.paths),
    )?;
    let mut file = HashedFile {
        file: AtomicFile::create(path)?,
        hash: Xxh3::new(),
    };
    // Aligning the reference with itself places the baselines beside it.
    let options = Options::default();
    let mut alignment = align(reference, reference, baselines, &options, control)?;
    if let Some(parting) = alignment.pairs.iter().find_map(Pair::baseline_parting) {
        return Err(unsound_baseline(&alignment, &parting.describe()));
    }
    alignment.basis = alignment.basis.min(Basis::Sketch);
    let width = reference.sequences[0].scores.width().and(alignment.width);
    let mut reader = Reader::new(&alignment, &options);
    reader.sketcher = width.map(Sketcher::new);

    let mut positions = Vec::new();
    for pair in &alignment.pairs {
        for position in pair.positions.clone() {
            positions.push((pair, position));
        }
    }
    let metadata = metadata(&alignment, precision, width);
    write_head(&mut file, reference, &metadata, positions.len())?;

    let profile = Mutex::<Profile>::default();
    let progress = Progress::new(control, positions.len());
    let mut has_noise = false;
    for batch in positions.chunks(BATCH) {
        let records = records(&reader, batch, &profile, &progress)?;
        has_noise |= records.iter().any(|record| stored::noise(record).is_some());
        file.append(&little_endian(bytemuck::cast_slice(&records)))?;
    }
    if !has_noise && let Some(baseline) = baselines.first() {
        let cause = "it has no sound row in common with the reference";
        return Err(
            Error::mismatch(cause, "Compare the two with `logitdiff compare` to see why.").in_file(&baseline.name),
        );
    }
    let mut profile = profile.into_inner().unwrap_or_default().logarithms();
    profile.resize(SKETCH_RANGES, f32::NAN);
    file.append(&little_endian(&profile))?;
    file.commit()
}

/// Writes all that comes before the records: the header, and the tensors `sequences` and `tokens`.
fn write_head(
    file: &mut HashedFile,
    reference: &Run,
    metadata: &BTreeMap<String, String>,
    positions: usize,
) -> Result<()> {
    let (mut sequence_bytes, mut token_bytes) = (Vec::new(), Vec::new());
    for sequence in &reference.sequences {
        for field in sequence_fields(sequence) {
            sequence_bytes.extend(field.to_le_bytes());
        }
        for token in sequence.tokens.iter().flatten() {
            token_bytes.extend(token.to_le_bytes());
        }
    }
    let tokens = token_bytes.len() / size_of::<u32>();
    file.append(&header(metadata, reference.sequences.len(), tokens, positions))?;
    file.append(&sequence_bytes)?;
    file.append(&token_bytes)
}

/// The records of these positions, made on all cores.
fn records(
    reader: &Reader,
    positions: &[(&Pair, usize)],
    profile: &Mutex<Profile>,
    progress: &Progress,
) -> Result<Vec<Record>> {
    let mut records = vec![Record::unknown(); positions.len()];
    let jobs: Vec<_> = positions
        .chunks(POSITIONS_A_JOB)
        .zip(records.chunks_mut(POSITIONS_A_JOB))
        .collect();
    for_each_job(jobs, cores(), |buffers: &mut Buffers, (positions, slots)| {
        for (&(pair, position), slot) in positions.iter().zip(slots) {
            *slot = record(reader, pair, position, buffers, profile)?;
        }
        progress.advance(positions.len())
    })?;
    Ok(records)
}

/// A file that ends with the checksum of all that was written to it.
struct HashedFile {
    file: AtomicFile,
    hash: Xxh3,
}

impl HashedFile {
    fn append(&mut self, bytes: &[u8]) -> Result<()> {
        self.hash.update(bytes);
        self.file.append(bytes)
    }

    fn commit(mut self) -> Result<()> {
        self.file.append(&self.hash.digest().to_le_bytes())?;
        self.file.commit()
    }
}

fn check(reference: &Run, baselines: &[Run]) -> Result<()> {
    let is_sketched = |sequence: &Sequence| matches!(sequence.scores, Scores::Sketched { .. });
    for run in [reference].into_iter().chain(baselines) {
        if run.floor.is_some() || run.sequences.iter().any(is_sketched) {
            return Err(Error::new("it is a golden already", "Pack the run that it was made from.").in_file(&run.name));
        }
        if run.holds_only_ranks() {
            let cause = "it holds only the ids of its likeliest tokens, and a golden needs their scores";
            return Err(Error::new(cause, "Pack a run that holds logits or logprobs.").in_file(&run.name));
        }
    }
    if !reference.spellings.is_empty() {
        let cause = "it names its tokens by text, and a golden needs their ids";
        return Err(Error::new(cause, "Record it again with `logitdiff record URL`.").in_file(&reference.name));
    }
    Ok(())
}

fn unsound_baseline(alignment: &Alignment, cause: &str) -> Error {
    let names: Vec<&str> = alignment
        .baselines
        .iter()
        .map(|baseline| baseline.name.as_str())
        .collect();
    Error::mismatch(cause, "A baseline must be a correct run of the reference's tokens.").in_file(names.join(" or "))
}

/// The record of one position. The baseline's error there is also added to `profile`.
fn record(
    reader: &Reader,
    pair: &Pair,
    position: usize,
    buffers: &mut Buffers,
    profile: &Mutex<Profile>,
) -> Result<Record> {
    let (run, next) = (&reader.alignment.reference, pair.token(position + 1));
    let width = reader.alignment.width.unwrap_or(0);
    let request = Request {
        row: position - pair.reference.first_row,
        next,
        width,
        top: TOP_ENTRIES,
        paired: false,
    };
    let row = Row::read(
        &run.sequences[pair.reference.sequence].scores,
        request,
        &mut buffers.reference,
    )?;
    let place = || format!("sequence {}, position {position}", pair.reference.sequence);
    let refuse = |cause| {
        Err(
            Error::new(cause, "A golden needs a sound reference: check the code that wrote it.")
                .at(place())
                .in_file(&run.name),
        )
    };
    if row.summary.broken > 0 || (row.summary.top.is_empty() && !row.is_partial()) {
        return refuse("the row holds NaN or infinity");
    }
    if row.summary.top.iter().any(|entry| entry.id >= LARGEST_ID) {
        return refuse("a token id is too large for a golden");
    }
    let mut record = record_of(&row, reader.sketcher.as_ref());

    // The baseline is measured against the record, the way that candidates will be.
    let kept = if row.is_partial() {
        Row::partial(&record.partial(), next, true)
    } else {
        Row::sketched(record, next)
    };
    let baselines = reader.baselines(pair, position, &mut buffers.baselines)?;
    let basis = reader.basis();
    let view = View::new(
        basis,
        [&kept]
            .into_iter()
            .chain(baselines.iter().map(|baseline| &baseline.row)),
    );
    let terms = Terms {
        basis,
        view: &view,
        sketcher: reader.sketcher.as_ref(),
        rtol: 0.0,
        holds_vectors: reader.alignment.holds_vectors(),
        has_only_ranks: false,
    };
    let noise = noise(&kept, &baselines, &terms);
    if noise.is_broken {
        return Err(unsound_baseline(reader.alignment, "a row holds NaN, infinity or other masks").at(place()));
    }
    if let Some((baseline, comparison)) = noise.noisiest {
        set_floor(&mut record, &baseline.row, baseline.same_next, &comparison.gap);
        if let Ok(mut profile) = profile.lock() {
            profile.add_ranges(&kept, &comparison.range_errors);
        }
    }
    Ok(record)
}

/// The reference's part of a record.
fn record_of(row: &Row, sketcher: Option<&Sketcher>) -> Record {
    let mut record = Record::unknown();
    let summary = &row.summary;
    for (rank, entry) in summary.top.iter().take(TOP_ENTRIES).enumerate() {
        record.top_ids[rank] = entry.id as f32;
        record.top_values[rank] = entry.value;
    }
    record.best_logprob = (f64::from(record.top_values[0]) - summary.log_sum) as f32;
    record.actual_value = row.actual().and_then(Logprob::exact).unwrap_or(f32::NAN);
    record.step = row.step;
    if let Some((values, sketcher)) = row.values().zip(sketcher) {
        let sketch = sketcher.sketch(values, summary);
        record.sketch[..sketch.len()].copy_from_slice(&sketch);
        record.at_fixed_ids = row.at_fixed_ids(values.len());
        record.fingerprint = stored::fingerprint(values);
        record.entropy = summary.entropy;
        record.varentropy = summary.varentropy;
        record.mean = summary.mean;
        record.spread = summary.spread;
        record.binade = summary.binade;
        record.largest_magnitude = summary.largest_magnitude;
        record.masked = summary.masked as f32;
    }
    record
}

/// Fills in the baseline's part of a record.
fn set_floor(record: &mut Record, baseline: &Row, same_next: bool, gap: &Gap) {
    for (rank, (id, _)) in record.top().into_iter().enumerate() {
        record.baseline_top[rank] = baseline.logprob(baseline.value(id)).unwrap_or(f32::NAN);
    }
    record.baseline_actual = baseline
        .logprob(baseline.actual())
        .filter(|_| same_next)
        .unwrap_or(f32::NAN);
    record.noise_error = gap.error;
    record.noise_peak = gap.peak;
    record.noise_slope = gap.slope;
    record.noise_rounding = gap.rounding;
    record.noise_max_abs = gap.max_abs;
    record.noise_kl = gap.kl.unwrap_or(f32::NAN);
}

fn sequence_fields(sequence: &Sequence) -> [i64; SEQUENCE_FIELDS] {
    let start = if let Start::At(position) = sequence.start {
        Some(position)
    } else {
        None
    };
    [
        sequence.tokens.as_ref().map(Vec::len),
        start,
        Some(sequence.scores.rows()),
        sequence.generated_from,
    ]
    .map(|field| field.map_or(-1, |value| value as i64))
}

fn metadata(alignment: &Alignment, precision: Option<Precision>, width: Option<usize>) -> BTreeMap<String, String> {
    let mut metadata = alignment.reference.provenance.clone();
    let mut set = |key: &str, value: String| metadata.insert(key.to_owned(), value);
    set("logitdiff_format", FORMAT.to_owned());
    set("logitdiff_version", VERSION.to_string());
    if let Some(width) = width {
        set("logitdiff_vocabulary", width.to_string());
    }
    if let Some(precision) = precision {
        set("candidate_precision", precision.to_string());
    }
    if let Some(baseline) = alignment.baselines.first() {
        set(
            "logitdiff_floor",
            json!(alignment.basis).as_str().unwrap_or_default().to_owned(),
        );
        for (key, value) in &baseline.provenance {
            set(&format!("baseline_{key}"), value.clone());
        }
    }
    metadata
}

fn header(metadata: &BTreeMap<String, String>, sequences: usize, tokens: usize, positions: usize) -> Vec<u8> {
    let mut header = Header::new(metadata);
    header.add("sequences", Element::Int(8), &[sequences, SEQUENCE_FIELDS]);
    header.add("tokens", Element::Uint(4), &[tokens]);
    header.add("positions", Element::Float(Dtype::F32), &[positions, Record::WIDTH]);
    header.add("floor_profile", Element::Float(Dtype::F32), &[SKETCH_RANGES]);
    header.add(CHECKSUM, Element::Uint(1), &[size_of::<u64>()]);
    header.to_bytes(0)
}

fn little_endian(values: &[f32]) -> Vec<u8> {
    values.iter().flat_map(|value| value.to_le_bytes()).collect()
}
