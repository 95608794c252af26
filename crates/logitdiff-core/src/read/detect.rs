//! Tells a file's format by its content.

use std::path::Path;

use super::contents::Contents;
use super::options::ReadOptions;
use super::replies::Prompts;
use super::{golden, llama, llama_kl, records};
use logitdiff_files::Result;
use logitdiff_files::formats::{self, Format, Unwrapped};
use logitdiff_files::json;
use logitdiff_files::storage::Source;
use logitdiff_files::tensor::Tensors;

const CONVERT: &str =
    "Save the logits as safetensors, npy, npz, a torch file or JSON Lines (see docs/reference/formats.md).";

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
        Err(formats::unreadable(head, CONVERT))
    }
}

fn from_container(source: &Source, format: Format, mut records: Vec<Tensors>, context: &Context) -> Result<Contents> {
    let name = match format {
        Format::Safetensors if golden::is_golden(&records[0]) => {
            return Ok(Contents::of_run(
                "logitdiff golden",
                golden::open(source, records.remove(0))?,
            ));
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
