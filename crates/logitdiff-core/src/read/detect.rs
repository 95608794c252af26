//! Tells a file's format by its content, and names what it is when it is no run.

use std::path::Path;

use super::contents::Contents;
use super::options::ReadOptions;
use super::replies::Prompts;
use super::{golden, llama, llama_kl, records};
use crate::error::{Error, Result};
use crate::files::formats::{self, Format, Unwrapped};
use crate::files::json;
use crate::files::storage::Source;
use crate::files::tensor::Tensors;

pub struct Context<'a> {
    pub options: &'a ReadOptions,
    /// Where the file lies, for the formats that keep token ids in a second file.
    pub path: Option<&'a Path>,
}

pub fn parse(source: &Source, context: &Context) -> Result<Contents> {
    let file = Unwrapped::new(source)?;
    let Unwrapped { source, head } = &file;
    let prompts = || context.path.map(Prompts::beside).unwrap_or_default();
    if llama_kl::matches(head) {
        llama_kl::parse(source, context.options)
    } else if let Some((format, records)) = formats::records(&file, context.options.lists())? {
        from_container(source, format, records, context)
    } else if json::matches(head) {
        records::parse(source, context.options, &prompts())
    } else if json::matches_events(head) {
        records::parse_events(source, &prompts())
    } else {
        Err(not_a_run(head))
    }
}

fn from_container(source: &Source, format: Format, mut records: Vec<Tensors>, context: &Context) -> Result<Contents> {
    let name = match format {
        Format::Safetensors if golden::is_golden(&records[0]) => {
            return Ok(Contents::of_run("logitdiff golden", golden::open(source, records.remove(0))?));
        }
        Format::Gguf => return llama::results(records.remove(0)),
        Format::BareFloats => return llama::debug_dump(records.remove(0), context.path),
        Format::Safetensors => "safetensors",
        Format::Npy => "numpy array",
        Format::Npz => "numpy archive",
        Format::Torch => "torch file",
        Format::LegacyTorch => "torch file in the older format",
        Format::Pickle => "pickle",
    };
    Contents::of_records(name, records)
}

fn not_a_run(head: &[u8]) -> Error {
    const FETCH: &str = "Download or copy it again, or let the program that writes it finish.";
    const UNPACK: &str = "Unpack it first, or give it through a pipe, as in <(zstd -dc FILE).";
    const CONVERT: &str = "Save the logits as safetensors, npy, npz, a torch file or JSON Lines (see docs/formats.md).";
    let text = json::significant(head);
    let starts = |marks: &[&[u8]]| marks.iter().any(|mark| text.starts_with(mark));
    let (cause, next_step) = match () {
        () if text.is_empty() => ("the file is empty", FETCH),
        () if head.iter().all(|&byte| byte == 0) => {
            ("the file starts with zeros, as an unfinished download does", FETCH)
        }
        () if starts(&[b"version https://git-lfs", b"version https://hawser"]) => {
            ("this is a Git LFS pointer, not the file that it stands for", "Fetch the file with `git lfs pull`.")
        }
        () if starts(&[b"/annex/objects/"]) => ("this is a git-annex pointer", "Fetch the file with `git annex get`."),
        () if starts(&[b"<"]) => ("this is HTML or XML, probably an error page saved in place of a download", FETCH),
        () if starts(&[b"#", b"//", b"/*", b"```"]) => {
            ("the file starts with a comment or a code fence, which JSON does not have", "Remove those lines.")
        }
        () if starts(&[b"HTTP/"]) => {
            ("the reply was saved with its HTTP headers", "Save the body alone: curl without -i.")
        }
        () if starts(&[b"\x28\xb5\x2f\xfd", b"\xfd7zXZ", b"BZh", b"7z\xbc\xaf", b"\x1f\x8b"]) => {
            ("the file is compressed", UNPACK)
        }
        () if head.get(257..262) == Some(b"ustar") => ("this is a tar archive", "Unpack it and give the folder."),
        () if starts(&[b"\x89HDF", b"PAR1", b"ARROW1"]) => ("HDF5, Parquet and Arrow files are not read", CONVERT),
        () if head.len() < 16 && str::from_utf8(head).is_err() => {
            ("the file is truncated: it ends within its header", FETCH)
        }
        () => ("this is not a format that logitdiff reads", CONVERT),
    };
    Error::new(cause, next_step)
}
