//! A file that appears whole or not at all.

use std::fs::{self, File, OpenOptions};
use std::io::{self, BufWriter, ErrorKind, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};

use crate::error::{Error, Result};
use crate::temporary::Temporary;

/// Writes beside its target and takes the target's place on [`Self::commit`]. Dropped before that, it leaves nothing.
/// A device or a pipe cannot be replaced, so it is written directly.
pub struct AtomicFile {
    path: PathBuf,
    out: BufWriter<File>,
    /// The temporary file and the file that it will become.
    rename: Option<(Temporary, PathBuf)>,
}

/// Writes `bytes` through an [`AtomicFile`].
pub fn write_file(path: impl AsRef<Path>, bytes: &[u8]) -> Result<()> {
    let mut file = AtomicFile::create(path)?;
    file.append(bytes)?;
    file.commit()
}

impl AtomicFile {
    /// Call this before long work, so that a bad path fails at once.
    pub fn create(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        let opened = match is_stream(path) {
            true => OpenOptions::new().append(true).open(path).map(|file| (file, None)),
            false => temporary_beside(path).map(|(file, rename)| (file, Some(rename))),
        };
        let (file, rename) = opened.map_err(|error| failure(path, &error))?;
        Ok(Self {
            path: path.to_owned(),
            out: BufWriter::new(file),
            rename,
        })
    }

    /// Like [`Self::create`], for writing out of order, which a device or a pipe does not allow.
    pub fn create_regular(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        if is_stream(path) {
            let error = Error::io("this is not a regular file", "Give the name of a file to write.");
            return Err(error.in_file(path.display()));
        }
        Self::create(path)
    }

    /// The path that was asked for.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Where what has been flushed can be read before the commit.
    pub fn unfinished_path(&self) -> &Path {
        self.rename
            .as_ref()
            .map_or(&self.path, |(temporary, _)| temporary.path())
    }

    pub fn seek(&mut self, offset: u64) -> Result<()> {
        self.out
            .seek(SeekFrom::Start(offset))
            .map(drop)
            .map_err(|error| failure(&self.path, &error))
    }

    pub fn flush(&mut self) -> Result<()> {
        unless_reader_left(self.out.flush()).map_err(|error| failure(&self.path, &error))
    }

    /// Like [`Write::write_all`], with an error that is ready to show.
    pub fn append(&mut self, bytes: &[u8]) -> Result<()> {
        unless_reader_left(self.out.write_all(bytes)).map_err(|error| failure(&self.path, &error))
    }

    pub fn commit(mut self) -> Result<()> {
        self.flush()?;
        let Some((temporary, target)) = self.rename else {
            return Ok(());
        };
        let renamed = self
            .out
            .get_ref()
            .sync_all()
            .and_then(|()| fs::rename(temporary.path(), target));
        renamed.map_err(|error| failure(&self.path, &error))
    }
}

/// `/dev/stdout` is a stream even when the shell has sent it to an ordinary file.
fn is_stream(path: &Path) -> bool {
    ["/dev/stdout", "/dev/stderr", "/dev/fd", "/proc/self/fd"]
        .iter()
        .any(|prefix| path.starts_with(prefix))
        || fs::metadata(path).is_ok_and(|metadata| !metadata.is_file())
}

fn temporary_beside(path: &Path) -> io::Result<(File, (Temporary, PathBuf))> {
    // Replace the file that a link points to, not the link.
    let target = fs::canonicalize(path).or_else(|_| std::path::absolute(path))?;
    let folder = target.parent().ok_or(ErrorKind::IsADirectory)?;
    // Opened in the ordinary way, since tempfile's own files are readable by their owner alone.
    let create = |path: &Path| OpenOptions::new().write(true).create_new(true).open(path);
    let (file, temporary) = Temporary::create(|| {
        let made = tempfile::Builder::new()
            .prefix(".logitdiff-")
            .suffix(".part")
            .make_in(folder, create)?;
        Ok(made.keep()?)
    })?;
    if let Ok(existing) = fs::metadata(&target) {
        // Some file systems have no permissions, and that is no reason to lose the output.
        let _ = file.set_permissions(existing.permissions());
    }
    Ok((file, (temporary, target)))
}

/// A closed pipe must not turn a verdict into an error.
fn unless_reader_left(result: io::Result<()>) -> io::Result<()> {
    result.or_else(|error| {
        if error.kind() == ErrorKind::BrokenPipe {
            Ok(())
        } else {
            Err(error)
        }
    })
}

fn failure(path: &Path, error: &io::Error) -> Error {
    let next_step = match error.kind() {
        ErrorKind::StorageFull | ErrorKind::QuotaExceeded | ErrorKind::FileTooLarge => {
            "Free some space, or write elsewhere."
        }
        ErrorKind::NotFound => "Create its folder first.",
        ErrorKind::IsADirectory => "Give the name of a file, not of a folder.",
        _ => "Check the path and its folder's permissions.",
    };
    Error::io(format!("it cannot be written: {error}"), next_step).in_file(path.display())
}
