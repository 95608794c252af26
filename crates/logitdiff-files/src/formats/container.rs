//! Tells a container by its first bytes, and hands it to its parser.

use super::pickle::{self, Lists};
use super::{archive, bare_floats, gguf, npy, safetensors, torch, wrappers};
use crate::error::Result;
use crate::storage::Source;
use crate::tensor::Tensors;

const HEAD_BYTES: u64 = 4096;

/// A file's bytes without any compression or UTF-16 around them.
pub struct Unwrapped {
    pub source: Source,
    /// Its first bytes, by which formats are told.
    pub head: Vec<u8>,
}

impl Unwrapped {
    pub fn new(source: &Source) -> Result<Self> {
        let head = head_of(source)?;
        // These two may start with any bytes, also with a wrapper's.
        if safetensors::matches(&head) || bare_floats::matches(&head) {
            return Ok(Self {
                source: source.clone(),
                head,
            });
        }
        let source = wrappers::remove(source, &head)?;
        Ok(Self {
            head: head_of(&source)?,
            source,
        })
    }
}

fn head_of(source: &Source) -> Result<Vec<u8>> {
    source.bytes(0, source.size().min(HEAD_BYTES))
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Format {
    Safetensors,
    Npy,
    Npz,
    Torch,
    LegacyTorch,
    Gguf,
    BareFloats,
    Pickle,
}

/// The file's format and its records, each a set of named tensors. Most files have one record; those that were
/// appended to, or that hold a list of dicts, have several. `None` for a file that is in no such format.
pub fn records(Unwrapped { source, head }: &Unwrapped, lists: Lists) -> Result<Option<(Format, Vec<Tensors>)>> {
    let parsed = if safetensors::matches(head) {
        (Format::Safetensors, vec![safetensors::parse(source)?])
    } else if npy::matches(head) {
        (Format::Npy, npy::parse(source, lists)?)
    } else if archive::matches(head) {
        let members = archive::members(source)?;
        match torch::folder_in(&members) {
            Some(folder) => (Format::Torch, torch::parse_archive(&members, folder, lists)?),
            None => {
                let names = archive::names_as_stored(source)?;
                let order = names
                    .iter()
                    .map(|name| name.trim_end_matches(".npy").to_owned())
                    .collect();
                (
                    Format::Npz,
                    vec![Tensors {
                        order,
                        ..npy::parse_archive(&members)?
                    }],
                )
            }
        }
    } else if gguf::matches(head) {
        (Format::Gguf, vec![gguf::parse(source)?])
    } else if torch::matches_legacy(head) {
        (Format::LegacyTorch, torch::parse_legacy(source, lists)?)
    // Bare floats can start with any byte, so they go before the formats that a byte or two gives away.
    } else if bare_floats::matches(head) {
        (Format::BareFloats, vec![bare_floats::parse(source)?])
    } else if pickle::matches(head) {
        (Format::Pickle, pickle::parse(source, lists, torch::open_embedded)?)
    } else {
        return Ok(None);
    };
    Ok(Some(parsed))
}
