//! The text of a saved file, whichever encoding it was saved in.

use std::borrow::Cow;

use crate::error::{Error, Result};
use crate::json::Json;

/// Parses a file that holds one JSON value.
pub fn json_file(file: &[u8]) -> Result<Json> {
    let text = decode(file)?;
    Json::parse(&text).map_err(|error| {
        Error::Syntax(format!(
            "this is not valid JSON: {} at {}",
            error.cause,
            error.place(&text)
        ))
    })
}

/// A file's text without its byte-order mark. PowerShell's `>` writes UTF-16.
pub fn decode(file: &[u8]) -> Result<Cow<'_, str>> {
    let utf16 = |bytes: &[u8], unit: fn([u8; 2]) -> u16| {
        let units: Vec<u16> = bytes.as_chunks().0.iter().copied().map(unit).collect();
        Cow::Owned(String::from_utf16_lossy(&units))
    };
    let text = match file {
        [0xff, 0xfe, rest @ ..] => utf16(rest, u16::from_le_bytes),
        [0xfe, 0xff, rest @ ..] => utf16(rest, u16::from_be_bytes),
        [0x1f, 0x8b, ..] => return Err(Error::Syntax("the file is compressed with gzip".into())),
        [0xef, 0xbb, 0xbf, rest @ ..] | rest => Cow::Borrowed(
            str::from_utf8(rest)
                .map_err(|error| Error::Syntax(format!("byte {} is not UTF-8 text", error.valid_up_to())))?,
        ),
    };
    if text.trim().is_empty() {
        Err(Error::Syntax("the file is empty".into()))
    } else if text.starts_with("version https://git-lfs") {
        Err(Error::Syntax(
            "this is a Git LFS pointer, not the file that it stands for".into(),
        ))
    } else {
        Ok(text)
    }
}
