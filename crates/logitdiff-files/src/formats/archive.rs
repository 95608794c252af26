//! Zip archives: numpy's `.npz` and torch's files. Members are read in place, and inflated only when they are needed.

use std::collections::BTreeMap;
use std::io::{self, Read};
use std::sync::{Arc, OnceLock};

use flate2::CrcReader;
use flate2::bufread::DeflateDecoder;
use zip::read::{ArchiveOffset, Config};
use zip::result::ZipError;
use zip::{CompressionMethod, ZipArchive};

use super::damage::damaged;
use super::wrappers::inflate_failure;
use crate::error::{Error, Result};
use crate::limits;
use crate::spool::spool;
use crate::storage::{Cursor, Source, Storage, cut_short};

/// Reads that end before this are taken for a header's, and do not inflate the whole member.
const HEADER_REACH: u64 = 1 << 10;

pub type Members = BTreeMap<String, Source>;

pub fn matches(head: &[u8]) -> bool {
    head.starts_with(b"PK\x03\x04") || head.starts_with(b"PK\x05\x06")
}

fn open(source: &Source) -> Result<ZipArchive<impl std::io::Read + std::io::Seek>> {
    // Left to guess where the archive starts, the library misreads torch files whose first name is 30 bytes long.
    let config = Config {
        archive_offset: ArchiveOffset::Known(0),
    };
    ZipArchive::with_config(config, Cursor::buffered(source, 0)).map_err(failure)
}

pub fn names_as_stored(source: &Source) -> Result<Vec<String>> {
    let mut archive = open(source)?;
    let count = archive.len();
    let name =
        |index| Ok(String::from_utf8_lossy(archive.by_index_raw(index).map_err(failure)?.name_raw()).into_owned());
    (0..count).map(name).collect()
}

pub fn members(source: &Source) -> Result<Members> {
    let mut archive = open(source)?;
    let (mut members, mut unpacked) = (Members::new(), 0_u64);
    for index in 0..archive.len() {
        let entry = archive.by_index_raw(index).map_err(failure)?;
        let start = entry
            .data_start()
            .ok_or_else(|| damaged("zip archive", "a member has no data"))?;
        let mut member = source.window(start, entry.compressed_size())?;
        unpacked = unpacked.saturating_add(entry.size());
        limits::check("unpacked bytes", unpacked, limits::unpacked(source.size()))?;
        match (entry.compression(), entry.encrypted()) {
            (CompressionMethod::Stored, false) => {}
            (CompressionMethod::Deflated, false) => {
                // Deflate cannot do better than 1032 to 1, so a larger claim is false, and must not be allocated.
                let size = entry.size().min(member.size().saturating_mul(1032));
                let packed = member.clone();
                member.storage = Arc::new(Deflated {
                    packed,
                    size,
                    crc: entry.crc32(),
                    whole: OnceLock::new(),
                });
            }
            _ => {
                return Err(Error::new(
                    "the zip archive is encrypted or uses an unusual compression",
                    "Save it again with numpy or torch.",
                ));
            }
        }
        members.insert(String::from_utf8_lossy(entry.name_raw()).into_owned(), member);
    }
    Ok(members)
}

fn failure(error: ZipError) -> Error {
    match error {
        ZipError::Io(error) => inflate_failure(&error),
        ZipError::InvalidArchive(cause) if cause.contains("EOCD") || cause.contains("Unexpected end") => {
            cut_short("the index at the end of its zip archive is missing")
        }
        other => damaged("zip archive", other),
    }
}

struct Deflated {
    packed: Source,
    size: u64,
    crc: u32,
    whole: OnceLock<Result<Arc<dyn Storage>>>,
}

impl Deflated {
    fn stream(&self) -> impl Read + use<> {
        DeflateDecoder::new(Cursor::buffered(&self.packed, 0)).take(self.size)
    }

    fn inflate(&self) -> Result<Arc<dyn Storage>> {
        let mut stream = CrcReader::new(self.stream());
        let whole = spool(&mut stream, self.size, inflate_failure)?;
        if whole.size() != self.size || stream.crc().sum() != self.crc {
            return Err(damaged("zip archive", "a member does not match its checksum"));
        }
        Ok(whole)
    }
}

impl Storage for Deflated {
    fn size(&self) -> u64 {
        self.size
    }

    fn read_at(&self, offset: u64, out: &mut [u8]) -> io::Result<()> {
        let end = offset + out.len() as u64;
        if end < HEADER_REACH.min(self.size) && self.size > HEADER_REACH && self.whole.get().is_none() {
            let mut head = vec![0; end as usize];
            self.stream()
                .read_exact(&mut head)
                .map_err(|error| io::Error::other(inflate_failure(&error)))?;
            return head.read_at(offset, out);
        }
        self.whole
            .get_or_init(|| self.inflate())
            .clone()
            .map_err(io::Error::other)?
            .read_at(offset, out)
    }
}
