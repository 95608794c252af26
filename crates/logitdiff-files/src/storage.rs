//! Bytes that can be read at any offset, from any thread.

use std::any::Any;
use std::fs::File;
use std::io::{self, BufReader, ErrorKind, Read, Seek, SeekFrom};
use std::path::PathBuf;
use std::sync::Arc;

use crate::error::{Error, Result};

/// Where a run's bytes live: a file, memory, or whatever a caller supplies.
pub trait Storage: Send + Sync {
    fn size(&self) -> u64;

    /// Fills all of `out` from `offset` on. Too few bytes are [`ErrorKind::UnexpectedEof`].
    fn read_at(&self, offset: u64, out: &mut [u8]) -> io::Result<()>;

    /// All the bytes, where they can be borrowed instead of copied.
    fn in_memory(&self) -> Option<&[u8]> {
        None
    }
}

fn copy_from(bytes: &[u8], offset: u64, out: &mut [u8]) -> io::Result<()> {
    let wanted = usize::try_from(offset)
        .ok()
        .and_then(|start| bytes.get(start..)?.get(..out.len()));
    out.copy_from_slice(wanted.ok_or(ErrorKind::UnexpectedEof)?);
    Ok(())
}

impl<T: bytemuck::Pod + Send + Sync> Storage for Vec<T> {
    fn size(&self) -> u64 {
        size_of_val(self.as_slice()) as u64
    }

    fn read_at(&self, offset: u64, out: &mut [u8]) -> io::Result<()> {
        copy_from(bytemuck::cast_slice(self), offset, out)
    }

    fn in_memory(&self) -> Option<&[u8]> {
        Some(bytemuck::cast_slice(self))
    }
}

/// Another library's memory, kept alive by holding its owner.
pub(super) struct ForeignMemory {
    /// Not really static: it lives as long as the owner, and is only lent out for the life of this value.
    pub bytes: &'static [u8],
    pub _owner: Arc<dyn Any + Send + Sync>,
}

impl Storage for ForeignMemory {
    fn size(&self) -> u64 {
        self.bytes.len() as u64
    }

    fn read_at(&self, offset: u64, out: &mut [u8]) -> io::Result<()> {
        copy_from(self.bytes, offset, out)
    }

    fn in_memory(&self) -> Option<&[u8]> {
        Some(self.bytes)
    }
}

/// A file is read, not mapped, so that memory stays bounded and one that shrinks gives an error instead of SIGBUS.
pub(super) struct OpenFile {
    pub file: File,
    pub size: u64,
}

impl Storage for OpenFile {
    fn size(&self) -> u64 {
        self.size
    }

    #[cfg(unix)]
    fn read_at(&self, offset: u64, out: &mut [u8]) -> io::Result<()> {
        std::os::unix::fs::FileExt::read_exact_at(&self.file, out, offset)
    }

    #[cfg(windows)]
    fn read_at(&self, offset: u64, out: &mut [u8]) -> io::Result<()> {
        let mut done = 0;
        while done < out.len() {
            match std::os::windows::fs::FileExt::seek_read(&self.file, &mut out[done..], offset + done as u64)? {
                0 => return Err(ErrorKind::UnexpectedEof.into()),
                count => done += count,
            }
        }
        Ok(())
    }
}

/// A file that is opened for each read, since a folder may hold more files than a process may keep open.
pub(super) struct ClosedFile {
    pub path: PathBuf,
    pub size: u64,
}

impl Storage for ClosedFile {
    fn size(&self) -> u64 {
        self.size
    }

    fn read_at(&self, offset: u64, out: &mut [u8]) -> io::Result<()> {
        OpenFile {
            file: File::open(&self.path)?,
            size: self.size,
        }
        .read_at(offset, out)
    }
}

/// A part of another storage, such as a member of an archive.
struct Window {
    whole: Arc<dyn Storage>,
    start: u64,
    size: u64,
}

impl Storage for Window {
    fn size(&self) -> u64 {
        self.size
    }

    fn read_at(&self, offset: u64, out: &mut [u8]) -> io::Result<()> {
        self.whole.read_at(self.start + offset, out)
    }

    fn in_memory(&self) -> Option<&[u8]> {
        self.whole
            .in_memory()?
            .get(self.start as usize..)?
            .get(..self.size as usize)
    }
}

/// A storage with the name that its errors carry.
#[derive(Clone)]
pub struct Source {
    pub name: Arc<str>,
    pub storage: Arc<dyn Storage>,
}

impl Source {
    pub fn new(name: &str, storage: Arc<dyn Storage>) -> Self {
        Self {
            name: name.into(),
            storage,
        }
    }

    pub fn size(&self) -> u64 {
        self.storage.size()
    }

    /// Fails unless the file reaches `end`, which its own header has promised.
    pub fn require(&self, end: u64) -> Result<()> {
        if end <= self.size() {
            return Ok(());
        }
        Err(cut_short(format!(
            "it has {} bytes and needs at least {end}",
            self.size()
        )))
    }

    pub fn read_at(&self, offset: u64, out: &mut [u8]) -> Result<()> {
        self.require(offset.saturating_add(out.len() as u64))?;
        self.storage
            .read_at(offset, out)
            .map_err(|error| read_failure(&error).in_file(&self.name))
    }

    /// Checks `length` against the file before allocating, so that a wrong length costs no memory.
    pub fn bytes(&self, offset: u64, length: u64) -> Result<Vec<u8>> {
        self.require(offset.saturating_add(length))?;
        let mut bytes = vec![0; length as usize];
        self.read_at(offset, &mut bytes)?;
        Ok(bytes)
    }

    pub fn window(&self, start: u64, size: u64) -> Result<Self> {
        self.require(start.saturating_add(size))?;
        Ok(Self {
            name: self.name.clone(),
            storage: Arc::new(Window {
                whole: self.storage.clone(),
                start,
                size,
            }),
        })
    }

    pub fn array<const N: usize>(&self, offset: u64) -> Result<[u8; N]> {
        let mut bytes = [0; N];
        self.read_at(offset, &mut bytes)?;
        Ok(bytes)
    }
}

/// Reads a source from front to back, for libraries that want a stream.
pub(super) struct Cursor {
    source: Source,
    position: u64,
}

impl Cursor {
    pub fn buffered(source: &Source, position: u64) -> BufReader<Self> {
        BufReader::with_capacity(
            1 << 14,
            Self {
                source: source.clone(),
                position,
            },
        )
    }
}

impl Read for Cursor {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        let count = self.source.size().saturating_sub(self.position).min(out.len() as u64) as usize;
        if count > 0 {
            self.source
                .read_at(self.position, &mut out[..count])
                .map_err(io::Error::other)?;
        }
        self.position += count as u64;
        Ok(count)
    }
}

impl Seek for Cursor {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        let position = match to {
            SeekFrom::Start(offset) => Some(offset),
            SeekFrom::Current(step) => self.position.checked_add_signed(step),
            SeekFrom::End(step) => self.source.size().checked_add_signed(step),
        };
        self.position = position.ok_or(ErrorKind::InvalidInput)?;
        Ok(self.position)
    }
}

pub fn cut_short(evidence: impl std::fmt::Display) -> Error {
    Error::new(
        format!("the file is truncated: {evidence}"),
        "Download or copy it again, or let the program that writes it finish.",
    )
}

pub fn read_failure(error: &io::Error) -> Error {
    if let Some(own) = error.get_ref().and_then(|inner| inner.downcast_ref::<Error>()) {
        return own.clone();
    }
    match error.kind() {
        ErrorKind::UnexpectedEof => Error::io(
            "the file shrank while it was being read",
            "Let the program that writes it finish, then run again.",
        ),
        ErrorKind::NotFound => Error::io("there is no such file", "Check the path."),
        _ => Error::io(
            format!("it cannot be read: {error}"),
            "Check the path and its permissions.",
        ),
    }
}
