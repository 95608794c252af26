//! One file of a trainer, in any container.

use std::ops::Range;
use std::path::Path;

use logitdiff_text::json::SyntaxError;

use super::json::views_of;
use super::layouts::Keys;
use super::record::batch_of;
use crate::batch::Batch;
use logitdiff_core::internal::parallel::{cores, map_jobs};
use logitdiff_files as files;
use logitdiff_files::formats::{self, Lists, Unwrapped};
use logitdiff_files::json::{self, Scanner, invalid, is_between_records, line_at};
use logitdiff_files::limits;
use logitdiff_files::storage::Source;
use logitdiff_files::{Error, ErrorKind, Result};

/// Where the file is sound but is no dump, or lacks a side, the error is of the kind `Mismatch`.
pub fn read(path: &Path, keys: &Keys) -> Result<Batch> {
    let parts = parts(path, keys).map_err(|error| error.in_file(path.display()))?;
    let mut whole = Batch::default();
    parts.into_iter().for_each(|part| whole.append(part));
    Ok(whole)
}

fn parts(path: &Path, keys: &Keys) -> Result<Vec<Batch>> {
    const WHAT_TO_GIVE: &str = "Give a trainer's dump: JSON Lines, a torch file, a pickle, npz or safetensors.";
    let file = Unwrapped::new(&files::open(path, true)?)?;
    if let Some((_, records)) = formats::records(&file, Lists::AsOneRecord)? {
        records
            .iter()
            .map(|record| batch_of(&record.views, keys, cores()))
            .collect()
    } else if json::matches(&file.head) {
        json_records(&file.source, keys)
    } else {
        Err(formats::unreadable(&file.head, WHAT_TO_GIVE))
    }
}

fn json_records(source: &Source, keys: &Keys) -> Result<Vec<Batch>> {
    let mut scanner = Scanner::new(source);
    let mut spans: Vec<Range<u64>> = Vec::new();
    while let Some(first) = scanner.skip_while(is_between_records)? {
        if first == b'[' {
            scanner.items(*b"[]", |scanner| scanner.skip_value().map(|span| spans.push(span)))?;
        } else {
            spans.push(scanner.skip_value()?);
        }
        limits::check("records", spans.len() as u64, limits::SEQUENCES)?;
    }
    let first_start = spans.first().map(|span| span.start);
    map_jobs(spans, cores(), |span| {
        let is_first = Some(span.start) == first_start;
        // A file whose first record is a dump's is a dump, so a later one that is not is a fault.
        let as_fault = |error: Error| {
            if is_first {
                error
            } else {
                error.of_kind(ErrorKind::Format)
            }
        };
        json_record(source, span, keys).map_err(as_fault)
    })
}

fn json_record(source: &Source, span: Range<u64>, keys: &Keys) -> Result<Batch> {
    limits::check("bytes in one JSON value", span.end - span.start, limits::JSON_BYTES)?;
    let views = views_of(source.bytes(span.start, span.end - span.start)?, keys).map_err(|error| {
        let SyntaxError { index, cause } = error.into();
        invalid(source, span.start + index as u64, cause)
    })?;
    batch_of(&views, keys, 1).map_err(|error| error.at(line_at(source, span.start)))
}
