//! What may lie around any format: gzip, and the UTF-16 in which PowerShell saves text.

use std::io::{self, ErrorKind};

use flate2::bufread::MultiGzDecoder;
use logitdiff_text::utf16_as_utf8;

use crate::error::{Error, Result};
use crate::limits;
use crate::spool::spool;
use crate::storage::{Cursor, Source, cut_short, read_failure};

/// The bytes inside the wrapper, or `source` itself where there is none.
pub fn remove(source: &Source, head: &[u8]) -> Result<Source> {
    let storage = match head {
        [0x1f, 0x8b, 8, 0..32, ..] => spool(
            MultiGzDecoder::new(Cursor::buffered(source, 0)),
            limits::unpacked(source.size()),
            inflate_failure,
        )?,
        // Binary data can start with the two bytes of a byte-order mark, so the first character is checked too.
        [0xff, 0xfe, _, 0, ..] | [0xfe, 0xff, 0, 1..128, ..] => {
            spool(utf16_as_utf8(Cursor::buffered(source, 0)), u64::MAX, read_failure)?
        }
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
