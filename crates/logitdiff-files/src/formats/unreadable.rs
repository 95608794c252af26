//! Names what a file is, when it is in no format that is read.

use crate::error::Error;
use crate::json;

/// `convert` is a sentence that says what to give instead.
pub fn unreadable(head: &[u8], convert: &str) -> Error {
    const FETCH: &str = "Download or copy it again, or let the program that writes it finish.";
    const UNPACK: &str = "Unpack it first, or give it through a pipe, as in <(zstd -dc FILE).";
    let text = json::significant(head);
    let starts = |marks: &[&[u8]]| marks.iter().any(|mark| text.starts_with(mark));
    let (cause, next_step) = match () {
        () if text.is_empty() => ("the file is empty", FETCH),
        () if head.iter().all(|&byte| byte == 0) => {
            ("the file starts with zeros, as an unfinished download does", FETCH)
        }
        () if starts(&[b"version https://git-lfs", b"version https://hawser"]) => (
            "this is a Git LFS pointer, not the file that it stands for",
            "Fetch the file with `git lfs pull`.",
        ),
        () if starts(&[b"/annex/objects/"]) => ("this is a git-annex pointer", "Fetch the file with `git annex get`."),
        () if starts(&[b"<"]) => (
            "this is HTML or XML, probably an error page saved in place of a download",
            FETCH,
        ),
        () if starts(&[b"#", b"//", b"/*", b"```"]) => (
            "the file starts with a comment or a code fence, which JSON does not have",
            "Remove those lines.",
        ),
        () if starts(&[b"HTTP/"]) => (
            "the reply was saved with its HTTP headers",
            "Save the body alone: curl without -i.",
        ),
        () if starts(&[b"\x28\xb5\x2f\xfd", b"\xfd7zXZ", b"BZh", b"7z\xbc\xaf", b"\x1f\x8b"]) => {
            ("the file is compressed", UNPACK)
        }
        () if head.get(257..262) == Some(b"ustar") => ("this is a tar archive", "Unpack it and give the folder."),
        () if starts(&[b"\x89HDF", b"PAR1", b"ARROW1"]) => ("HDF5, Parquet and Arrow files are not read", convert),
        () if head.len() < 16 && str::from_utf8(head).is_err() => {
            ("the file is truncated: it ends within its header", FETCH)
        }
        () => ("this is not a format that logitdiff reads", convert),
    };
    Error::new(cause, next_step)
}
