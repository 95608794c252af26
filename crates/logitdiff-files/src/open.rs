//! The bytes at a path: a file's, or a pipe's.

use std::fs::{self, File};
use std::path::Path;
use std::sync::Arc;

use super::spool::spool;
use super::storage::{ClosedFile, OpenFile, Source, Storage, read_failure};
use crate::error::{Error, Result};

/// Without `keep_open`, the file is opened anew for each read, as a folder may hold more files than can be open.
pub fn open(path: &Path, keep_open: bool) -> Result<Source> {
    Ok(Source::new(&path.display().to_string(), storage(path, keep_open)?))
}

fn storage(path: &Path, keep_open: bool) -> Result<Arc<dyn Storage>> {
    let opened = File::open(path).and_then(|file| Ok((file.metadata()?, file)));
    let (metadata, file) = opened.map_err(|error| read_failure(&error))?;
    let size = metadata.len();
    match (metadata.is_file(), keep_open) {
        (true, true) => Ok(Arc::new(OpenFile { file, size })),
        (true, false) => Ok(Arc::new(ClosedFile {
            path: std::path::absolute(path).unwrap_or(path.into()),
            size,
        })),
        (false, _) if is_endless(&metadata) => Err(Error::io("this is a device", "Give a file, a folder or a pipe.")),
        (false, _) => spool(file, u64::MAX, read_failure),
    }
}

#[cfg(unix)]
fn is_endless(metadata: &fs::Metadata) -> bool {
    std::os::unix::fs::FileTypeExt::is_char_device(&metadata.file_type())
}

#[cfg(not(unix))]
fn is_endless(_: &fs::Metadata) -> bool {
    false
}
