//! Reading and writing files. `tests/fixtures/make.py` says how the fixtures were made.

mod atomic;
mod faults;
mod figures;
mod layouts;
mod lines;
mod llama;
mod replies;
mod views;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use logitdiff_core::internal::{PartialRow, ReadOptions, Scores, Sequence, open_storage};
use logitdiff_core::{Result, Run};

const TOKENS: [&[u32]; 2] = [&[3, 1, 4, 1, 5], &[9, 2, 6]];

fn logits(sequence: usize) -> Vec<Vec<f32>> {
    let value = |position, token| {
        (((sequence * 37 + position * 11 + token * token * 5 + position * token) % 97) as f32 - 48.0) / 8.0
    };
    (0..TOKENS[sequence].len())
        .map(|position| (0..16).map(|token| value(position, token)).collect())
        .collect()
}

fn log_softmax(row: &[f32]) -> Vec<f32> {
    let total = row.iter().map(|&logit| f64::from(logit).exp()).sum::<f64>().ln();
    row.iter().map(|&logit| (f64::from(logit) - total) as f32).collect()
}

fn fixture(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures").join(name)
}

fn files_in(folder: &Path) -> Vec<PathBuf> {
    let mut files: Vec<PathBuf> = folder.read_dir().unwrap().map(|entry| entry.unwrap().path()).collect();
    assert!(!files.is_empty());
    files.sort();
    files
}

fn open(path: impl AsRef<Path>) -> Run {
    Run::open(fixture("").join(path)).unwrap_or_else(|error| panic!("{error}"))
}

fn from_bytes(bytes: impl AsRef<[u8]>) -> Result<Run> {
    open_storage("bytes", Arc::new(bytes.as_ref().to_vec()), &ReadOptions::default())
}

fn try_dense(sequence: &Sequence) -> Result<Vec<Vec<f32>>> {
    let Scores::Dense(rows) = &sequence.scores else {
        panic!("not dense")
    };
    let mut buffer = Vec::new();
    (0..rows.rows())
        .map(|row| Ok(rows.read(row, &mut buffer)?.to_vec()))
        .collect()
}

fn dense(sequence: &Sequence) -> Vec<Vec<f32>> {
    try_dense(sequence).unwrap()
}

fn partial(sequence: &Sequence) -> Vec<PartialRow> {
    let Scores::Partial(rows) = &sequence.scores else {
        panic!("not partial")
    };
    (0..rows.rows())
        .map(|row| rows.read(row).unwrap().into_owned())
        .collect()
}

#[track_caller]
fn assert_refused<T>(result: Result<T>, cause: &str) {
    let message = result.map(drop).expect_err(cause).to_string();
    assert!(message.contains(cause), "expected {cause:?} in: {message}");
}

/// A folder of recordings from other projects, which is not part of the repository.
pub fn field(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR"))
        .join("../../../shared/field")
        .join(name)
}

/// An npy file, whose header need not be true.
fn npy(descr: &str, order: &str, shape: &str, data: &[u8]) -> Vec<u8> {
    let header = format!("{{'descr': '{descr}', 'fortran_order': {order}, 'shape': ({shape}), }}\n");
    [
        b"\x93NUMPY\x01\0",
        &(header.len() as u16).to_le_bytes()[..],
        header.as_bytes(),
        data,
    ]
    .concat()
}
