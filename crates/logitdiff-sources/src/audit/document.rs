//! A reply or a request, wherever it comes from, read within a limit on its size.

use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use logitdiff_core::{Error, Result};
use logitdiff_files::Message;

/// A reply is held in memory, as a tree several times its size.
const MAX_BYTES: u64 = 1 << 30;

pub enum Document {
    /// A file, or `-` for standard input.
    Named(PathBuf),
    InMemory {
        name: &'static str,
        bytes: Vec<u8>,
    },
}

impl Document {
    pub(super) fn path(&self) -> Option<&Path> {
        match self {
            Self::Named(path) => Some(path),
            Self::InMemory { .. } => None,
        }
    }

    pub(super) fn name(&self) -> String {
        match self {
            Self::Named(path) if is_dash(path) => "standard input".into(),
            Self::Named(path) => path.display().to_string(),
            Self::InMemory { name, .. } => (*name).into(),
        }
    }

    /// An error, whether of reading or of `parse`, names the document and ends with `next_step`.
    pub(super) fn parse<T, E: ToString>(
        &self,
        next_step: impl Into<Message>,
        parse: impl FnOnce(&[u8]) -> Result<T, E>,
    ) -> Result<T> {
        let next_step = next_step.into();
        let failed = |cause: String| Error::new(cause, next_step.clone()).in_file(self.name());
        let read;
        let bytes = match self {
            Self::Named(path) => {
                read = read_within_limit(path).map_err(|error| failed(error.to_string()))?;
                &read
            }
            Self::InMemory { bytes, .. } => bytes,
        };
        refuse_too_large(bytes.len() as u64).map_err(|error| failed(error.to_string()))?;
        parse(bytes).map_err(|error| failed(error.to_string()))
    }
}

fn is_dash(path: &Path) -> bool {
    path.as_os_str() == "-"
}

/// Of a pipe that is too long, it returns one byte more than the limit.
fn read_within_limit(path: &Path) -> io::Result<Vec<u8>> {
    let source: Box<dyn Read> = if is_dash(path) {
        Box::new(io::stdin())
    } else {
        refuse_too_large(path.metadata()?.len())?;
        Box::new(File::open(path)?)
    };
    let mut bytes = Vec::new();
    source.take(MAX_BYTES + 1).read_to_end(&mut bytes)?;
    Ok(bytes)
}

fn refuse_too_large(length: u64) -> io::Result<()> {
    if length > MAX_BYTES {
        return Err(io::Error::other(format!(
            "it is over the limit of {} MiB",
            MAX_BYTES >> 20
        )));
    }
    Ok(())
}
