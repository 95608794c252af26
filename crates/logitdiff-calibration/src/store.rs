//! The data's files. Positions are kept column by column, so that what cases share, such as their reference, is stored
//! once. The rest of each case is JSON. Every file is gzipped.

use std::collections::{BTreeMap, HashMap};
use std::error::Error;
use std::fs::{self, File};
use std::io::{Read, Write};
use std::path::Path;

use flate2::Compression;
use flate2::read::GzDecoder;
use flate2::write::GzEncoder;
use logitdiff_core::internal::{Position, Profile};
use serde::{Deserialize, Serialize};

use crate::case::Case;
use crate::cells::{Exchange, walk};

const INDEX: &str = "cases.json.gz";
const PART_SUFFIX: &str = ".columns.gz";
const PROFILES: &str = "profiles";

/// A case without its positions and profiles.
#[derive(Serialize, Deserialize)]
struct Outline {
    case: Case,
    lengths: Vec<usize>,
}

/// One file: each of its columns by name.
type Part = BTreeMap<String, Column>;

#[derive(Default, Serialize, Deserialize)]
struct Column {
    /// The different series that cases have. Each is all first bytes, then all second bytes, and so on.
    series: Vec<Vec<u8>>,
    series_of_case: BTreeMap<usize, usize>,
}

impl Column {
    fn add(&mut self, case: usize, values: &[u32]) {
        let bytes: Vec<u8> = (0..4)
            .flat_map(|byte| values.iter().map(move |value| value.to_le_bytes()[byte]))
            .collect();
        let index = self
            .series
            .iter()
            .position(|known| *known == bytes)
            .unwrap_or(self.series.len());
        if index == self.series.len() {
            self.series.push(bytes);
        }
        self.series_of_case.insert(case, index);
    }

    fn values(&self, case: usize) -> Vec<u32> {
        let bytes = self
            .series_of_case
            .get(&case)
            .map_or(&[][..], |&index| &self.series[index]);
        let count = bytes.len() / 4;
        let value = |at| {
            u32::from_le_bytes([
                bytes[at],
                bytes[count + at],
                bytes[2 * count + at],
                bytes[3 * count + at],
            ])
        };
        (0..count).map(value).collect()
    }
}

#[derive(Default)]
struct Saving(HashMap<(&'static str, &'static str), Vec<u32>>);

impl Exchange for Saving {
    fn exchange(&mut self, part: &'static str, name: &'static str, bits: &mut u32) {
        self.0.entry((part, name)).or_default().push(*bits);
    }
}

struct Loading<'a> {
    parts: &'a HashMap<String, Part>,
    case: usize,
    /// What is left of each column that was asked for.
    columns: HashMap<(&'static str, &'static str), std::vec::IntoIter<u32>>,
}

impl Loading<'_> {
    fn column(&self, part: &str, name: &str) -> Vec<u32> {
        self.parts
            .get(part)
            .and_then(|part| part.get(name))
            .map(|column| column.values(self.case))
            .unwrap_or_default()
    }

    fn profile(&self, name: &str) -> Profile {
        Profile::from_logarithms(
            &self
                .column(PROFILES, name)
                .into_iter()
                .map(profile_level)
                .collect::<Vec<_>>(),
        )
    }
}

impl Exchange for Loading<'_> {
    fn exchange(&mut self, part: &'static str, name: &'static str, bits: &mut u32) {
        if !self.columns.contains_key(&(part, name)) {
            self.columns.insert((part, name), self.column(part, name).into_iter());
        }
        let next = self.columns.get_mut(&(part, name)).and_then(Iterator::next);
        *bits = next.unwrap_or_else(|| panic!("the data lacks {part} {name}: run benchmarks/zoo/calibrate"));
    }
}

/// A profile's base-2 logarithms are kept in eighths, above that of the smallest f32.
fn profile_cell(level: f32) -> u32 {
    ((level + 128.0) * 8.0).round() as u32
}

fn profile_level(cell: u32) -> f32 {
    cell as f32 / 8.0 - 128.0
}

pub fn save(cases: Vec<Case>, folder: &Path) -> Result<(), Box<dyn Error>> {
    let mut parts: BTreeMap<&str, Part> = BTreeMap::new();
    let mut outlines = Vec::new();
    for (number, mut case) in cases.into_iter().enumerate() {
        let measurements = &mut case.measurements;
        let mut saving = Saving::default();
        let mut lengths = Vec::new();
        for sequence in &mut measurements.sequences {
            lengths.push(sequence.positions.len());
            for mut position in sequence.positions.drain(..) {
                walk(&mut position, measurements.setup.states.len(), &mut saving);
            }
        }
        let profiles = std::mem::take(&mut measurements.profiles);
        for (name, profile) in [("candidate", profiles.candidate), ("baseline", profiles.baseline)] {
            saving.0.insert(
                (PROFILES, name),
                profile.logarithms().into_iter().map(profile_cell).collect(),
            );
        }
        for ((part, name), values) in saving.0 {
            parts
                .entry(part)
                .or_default()
                .entry(name.to_owned())
                .or_default()
                .add(number, &values);
        }
        outlines.push(Outline { case, lengths });
    }
    fs::create_dir_all(folder)?;
    for (name, part) in parts {
        write(
            &folder.join(format!("{name}{PART_SUFFIX}")),
            &postcard::to_stdvec(&part)?,
        )?;
    }
    write(&folder.join(INDEX), &serde_json::to_vec(&outlines)?)
}

pub fn load(folder: &Path) -> Result<Vec<Case>, Box<dyn Error>> {
    let mut parts = HashMap::new();
    for file in fs::read_dir(folder)? {
        let file = file?;
        if let Some(name) = file.file_name().to_string_lossy().strip_suffix(PART_SUFFIX) {
            parts.insert(name.to_owned(), postcard::from_bytes(&read(&file.path())?)?);
        }
    }
    let outlines: Vec<Outline> = serde_json::from_slice(&read(&folder.join(INDEX))?)?;
    let mut cases = Vec::new();
    for (number, Outline { mut case, lengths }) in outlines.into_iter().enumerate() {
        let measurements = &mut case.measurements;
        let mut loading = Loading {
            parts: &parts,
            case: number,
            columns: HashMap::new(),
        };
        for (sequence, length) in measurements.sequences.iter_mut().zip(lengths) {
            sequence.positions.resize_with(length, Position::default);
            for position in &mut sequence.positions {
                walk(position, measurements.setup.states.len(), &mut loading);
            }
        }
        measurements.profiles.candidate = loading.profile("candidate");
        measurements.profiles.baseline = loading.profile("baseline");
        cases.push(case);
    }
    Ok(cases)
}

fn write(path: &Path, bytes: &[u8]) -> Result<(), Box<dyn Error>> {
    let mut file = GzEncoder::new(File::create(path)?, Compression::best());
    file.write_all(bytes)?;
    file.finish()?;
    Ok(())
}

fn read(path: &Path) -> Result<Vec<u8>, Box<dyn Error>> {
    let mut bytes = Vec::new();
    GzDecoder::new(File::open(path)?).read_to_end(&mut bytes)?;
    Ok(bytes)
}
