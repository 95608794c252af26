//! Random access to bytes that only come in order: pipes, compressed data and text in another encoding.

use std::fs::File;
use std::io::{self, Read, Write};
use std::sync::Arc;

use super::limits;
use super::storage::{OpenFile, Storage};
use crate::error::{Error, Result};

/// More than this goes to a temporary file, so that memory stays bounded.
pub const IN_MEMORY_BYTES: u64 = 1 << 20;

/// Copies all of `stream`, which may give at most `limit` bytes. `failure` words an error of the stream's.
pub fn spool(mut stream: impl Read, limit: u64, failure: impl Fn(&io::Error) -> Error) -> Result<Arc<dyn Storage>> {
    let mut next_chunk = |chunk: &mut Vec<u8>| {
        chunk.clear();
        stream
            .by_ref()
            .take(IN_MEMORY_BYTES)
            .read_to_end(chunk)
            .map_err(|error| failure(&error))
    };
    let mut chunk = Vec::new();
    if (next_chunk(&mut chunk)? as u64) < IN_MEMORY_BYTES {
        return Ok(Arc::new(chunk));
    }
    let (mut file, mut size) = (scratch_file()?, 0);
    while !chunk.is_empty() {
        size += chunk.len() as u64;
        limits::check("unpacked bytes", size, limit)?;
        file.write_all(&chunk).map_err(scratch_failure)?;
        next_chunk(&mut chunk)?;
    }
    Ok(Arc::new(OpenFile { file, size }))
}

/// A file without a name, so that not even a kill leaves it behind.
pub fn scratch_file() -> Result<File> {
    tempfile::tempfile().map_err(scratch_failure)
}

pub fn scratch_failure(error: io::Error) -> Error {
    Error::io(
        format!(
            "a working copy cannot be written in {}: {error}",
            std::env::temp_dir().display()
        ),
        "Set TMPDIR to a folder with enough space, or save the run as plain safetensors, which needs no copy.",
    )
}
