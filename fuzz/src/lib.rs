//! What every target does with its bytes.

use std::sync::Arc;

use logitdiff_core::internal::{ReadOptions, Scores, open_storage};
use logitdiff_core::{Options, Result, Run, compare};

/// Opens `bytes` as a file and reads its rows. Bytes without `magic` at the offset `at` belong to another target.
pub fn read_if(at: usize, magic: &[u8], bytes: &[u8]) {
    if bytes.get(at..).is_some_and(|rest| rest.starts_with(magic)) {
        read(open_storage("fuzz", Arc::new(bytes.to_vec()), &ReadOptions::default()));
    }
}

/// Opens `bytes` as a golden, with a checksum that fits so that damage gets past it, and compares it with itself.
pub fn judge_golden(bytes: &[u8]) {
    let Some((contents, _)) = bytes.split_last_chunk::<8>() else {
        return;
    };
    if !contents.windows(8).any(|window| window == b"\"golden\"") {
        return;
    }
    let checksum = xxhash_rust::xxh3::xxh3_64(contents).to_le_bytes();
    let golden = open_storage(
        "fuzz",
        Arc::new([contents, &checksum].concat()),
        &ReadOptions::default(),
    );
    if let Ok(golden) = &golden {
        drop(compare(golden, golden, &[], &Options::default()).map(|report| report.to_html()));
    }
    read(golden);
}

/// Reads the first and the last row of a run's first sequences. An error is a sound outcome.
pub fn read(run: Result<Run>) {
    let mut buffer = Vec::new();
    for sequence in run.iter().flat_map(|run| run.sequences.iter().take(8)) {
        let Some(last) = sequence.scores.rows().checked_sub(1) else {
            continue;
        };
        let mut dense: Vec<_> = sequence.states.values().collect();
        match &sequence.scores {
            Scores::Dense(rows) | Scores::Sketched { records: rows, .. } => dense.push(rows),
            Scores::Partial(rows) => drop([rows.read(0), rows.read(last)]),
        }
        for rows in dense {
            assert!(rows.rows() == last + 1 || !rows.follows_positions());
            let Some(last) = rows.rows().checked_sub(1) else {
                continue;
            };
            assert!(
                rows.read(0, &mut buffer)
                    .ok()
                    .is_none_or(|row| row.len() == rows.width())
            );
            assert!(rows.read_f64(last).ok().is_none_or(|row| row.len() == rows.width()));
        }
    }
}
