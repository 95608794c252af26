//! The text of a saved file, whichever encoding it was saved in.

use std::borrow::Cow;
use std::io::{self, Read};

use encoding_rs_io::DecodeReaderBytes;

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

/// Reads UTF-16 as UTF-8. The input starts with a byte-order mark, which is dropped. PowerShell's `>` writes such
/// files.
pub fn utf16_as_utf8(input: impl Read) -> impl Read {
    DecodeReaderBytes::new(input)
}

/// A file's text without its byte-order mark.
pub fn decode(file: &[u8]) -> Result<Cow<'_, str>> {
    let text = match file {
        [0xff, 0xfe, ..] | [0xfe, 0xff, ..] => {
            let text = io::read_to_string(utf16_as_utf8(file));
            Cow::Owned(text.map_err(|error| Error::Syntax(format!("this is not UTF-16 text: {error}")))?)
        }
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
