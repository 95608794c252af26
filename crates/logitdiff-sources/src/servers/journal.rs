//! Keeps each finished sequence on disk, so that an interrupted recording goes on where it stopped.

use std::collections::HashMap;
use std::fs::{self, File, OpenOptions, TryLockError};
use std::io::{self, BufRead, BufReader, Read, Seek, SeekFrom, Write};
use std::ops::Range;
use std::path::{Path, PathBuf};

use logitdiff_core::{Error, Result};

/// No reader takes a file that starts so for a run.
const HEADER: &[u8] = b"logitdiff: an unfinished recording. Run the same command again to finish it.\n";

/// Lines of `KEY LINE`, where the key stands for all that the line depends on.
pub struct Journal {
    /// A device or a pipe has no folder to keep a journal in, and gets a nameless one.
    path: Option<PathBuf>,
    file: File,
    lines: HashMap<u64, Range<u64>>,
}

impl Journal {
    pub fn beside(output: &Path) -> Result<Self> {
        let is_stream = output.starts_with("/dev") && !output.starts_with("/dev/shm") || output.starts_with("/proc");
        let path = (!is_stream).then(|| {
            PathBuf::from(
                [output.as_os_str(), ".partial".as_ref()]
                    .into_iter()
                    .collect::<std::ffi::OsString>(),
            )
        });
        let file = match &path {
            Some(path) => OpenOptions::new().read(true).append(true).create(true).open(path),
            None => tempfile::tempfile(),
        };
        let file = file.map_err(|error| failure(path.as_deref(), &error))?;
        // Some network file systems have no locks, which is no reason to refuse.
        if let Err(TryLockError::WouldBlock) = file.try_lock() {
            return Err(Error::io(
                "another recording is writing it",
                "Wait for that one, or write elsewhere.",
            )
            .in_file(output.display()));
        }
        let mut journal = Self {
            path,
            file,
            lines: HashMap::new(),
        };
        journal.load().map_err(|error| failure(journal.path(), &error))?;
        Ok(journal)
    }

    pub fn path(&self) -> Option<&Path> {
        self.path.as_deref()
    }

    pub fn has(&self, key: u64) -> bool {
        self.lines.contains_key(&key)
    }

    /// `line` ends with its newline.
    pub fn add(&mut self, key: u64, line: &str) -> Result<()> {
        let written = self.file.seek(SeekFrom::End(0)).and_then(|start| {
            let entry = format!("{key:016x} {line}");
            self.file.write_all(entry.as_bytes())?;
            Ok(start + (entry.len() - line.len()) as u64..start + entry.len() as u64)
        });
        self.lines
            .insert(key, written.map_err(|error| failure(self.path.as_deref(), &error))?);
        Ok(())
    }

    pub fn line(&mut self, key: u64) -> Result<Vec<u8>> {
        let Range { start, end } = self.lines[&key];
        let mut line = vec![0; (end - start) as usize];
        let read = self
            .file
            .seek(SeekFrom::Start(start))
            .and_then(|_| self.file.read_exact(&mut line));
        read.map(|()| line).map_err(|error| failure(self.path(), &error))
    }

    pub fn is_empty(&self) -> bool {
        self.lines.is_empty()
    }

    pub fn remove(self) {
        // A journal that stays does no harm: its keys only match the same work.
        let _ = self.path.map(fs::remove_file);
    }

    fn load(&mut self) -> io::Result<()> {
        let mut reader = BufReader::new(&self.file);
        let mut line = Vec::new();
        (&mut reader).take(HEADER.len() as u64).read_to_end(&mut line)?;
        if !HEADER.starts_with(&line) {
            return Err(io::Error::other(
                "it is there already, and is not an unfinished recording",
            ));
        }
        if line != HEADER {
            return (&self.file).write_all(&HEADER[line.len()..]);
        }
        let mut end = HEADER.len() as u64;
        loop {
            line.clear();
            let length = reader.read_until(b'\n', &mut line)? as u64;
            let key = line
                .get(..16)
                .and_then(|digits| u64::from_str_radix(str::from_utf8(digits).ok()?, 16).ok());
            // A kill or a full disk leaves the last line without its end.
            let Some(key) = key.filter(|_| line.ends_with(b"}\n")) else {
                return self.file.set_len(end);
            };
            self.lines.insert(key, end + 17..end + length);
            end += length;
        }
    }
}

fn failure(path: Option<&Path>, error: &io::Error) -> Error {
    let error = Error::io(
        format!("it cannot be written: {error}"),
        "Check the folder and the free space, or write elsewhere.",
    );
    error.in_file(path.unwrap_or(&std::env::temp_dir()).display())
}
