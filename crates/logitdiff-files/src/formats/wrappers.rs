//! What may lie around any format: gzip, and the UTF-16 in which PowerShell saves text.

use std::io::{self, BufReader, ErrorKind, Read};

use flate2::bufread::MultiGzDecoder;

use crate::error::{Error, Result};
use crate::limits;
use crate::spool::spool;
use crate::storage::{Cursor, Source, cut_short, read_failure};

/// The bytes inside the wrapper, or `source` itself where there is none.
pub fn remove(source: &Source, head: &[u8]) -> Result<Source> {
    let utf16 = |unit| {
        spool(
            Utf16 {
                input: Cursor::buffered(source, 2),
                unit,
                pending: Vec::new(),
            },
            u64::MAX,
            read_failure,
        )
    };
    let storage = match head {
        [0x1f, 0x8b, 8, 0..32, ..] => spool(
            MultiGzDecoder::new(Cursor::buffered(source, 0)),
            limits::unpacked(source.size()),
            inflate_failure,
        )?,
        [0xff, 0xfe, _, 0, ..] => utf16(u16::from_le_bytes)?,
        [0xfe, 0xff, 0, 1..128, ..] => utf16(u16::from_be_bytes)?,
        _ => return Ok(source.clone()),
    };
    Ok(Source {
        name: source.name.clone(),
        storage,
    })
}

pub fn inflate_failure(error: &io::Error) -> Error {
    match error.kind() {
        ErrorKind::UnexpectedEof => cut_short("its compressed data ends early"),
        ErrorKind::InvalidInput | ErrorKind::InvalidData => Error::new(
            format!("its compressed data is damaged: {error}"),
            "Download or copy it again.",
        ),
        _ => read_failure(error),
    }
}

/// Gives UTF-16 as UTF-8.
struct Utf16 {
    input: BufReader<Cursor>,
    unit: fn([u8; 2]) -> u16,
    pending: Vec<u8>,
}

impl Read for Utf16 {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        if self.pending.is_empty() {
            let mut raw = Vec::new();
            self.input.by_ref().take(1 << 13).read_to_end(&mut raw)?;
            let ends_in_half_a_pair = raw
                .last_chunk()
                .is_some_and(|&last| (0xd800..0xdc00).contains(&(self.unit)(last)));
            if ends_in_half_a_pair {
                self.input.by_ref().take(2).read_to_end(&mut raw)?;
            }
            let units: Vec<u16> = raw.as_chunks().0.iter().copied().map(self.unit).collect();
            self.pending = String::from_utf16_lossy(&units).into_bytes();
        }
        let count = self.pending.as_slice().read(out)?;
        self.pending.drain(..count);
        Ok(count)
    }
}
