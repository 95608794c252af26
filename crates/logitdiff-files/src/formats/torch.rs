//! `torch.save`: a pickle whose tensors refer to storages kept outside it.

use super::archive::{self, Members};
use super::pickle::{Graph, Lists, Storages, Walk, read_legacy};
use crate::error::{Error, Result};
use crate::storage::Source;
use crate::tensor::{Tensor, Tensors};

/// The number that the first pickle of the older format holds.
const LEGACY_MAGIC: &[u8] = b"\x8a\x0a\x6c\xfc\x9c\x46\xf9\x20\x6a\xa8\x50\x19";

pub fn matches_legacy(head: &[u8]) -> bool {
    // From protocol 4 on, a frame's opcode and length come first.
    head.first() == Some(&0x80)
        && [2, 11]
            .iter()
            .any(|&at| head.get(at..).is_some_and(|rest| rest.starts_with(LEGACY_MAGIC)))
}

/// The folder of a zip archive that holds a torch file, if it is one.
pub fn folder_in(members: &Members) -> Option<&str> {
    members.keys().find_map(|name| name.strip_suffix("data.pkl"))
}

pub fn parse_archive(members: &Members, folder: &str, lists: Lists) -> Result<Vec<Tensors>> {
    let member = |name: &str| members.get(&format!("{folder}{name}"));
    if member("constants.pkl").is_some() {
        return Err(Error::new(
            "this is a TorchScript model checkpoint, not logits",
            "Run the model and save its logits.",
        ));
    }
    let data = format!("{folder}data/");
    let storages = Storages {
        by_key: members
            .iter()
            .filter_map(|(name, member)| Some((name.strip_prefix(&data)?.into(), member.clone())))
            .collect(),
        big_endian: member("byteorder").is_some_and(|order| order.array(0).is_ok_and(|text| text == *b"big")),
    };
    let graph = Graph::read(member("data.pkl").expect("the folder was found by it"), 0)?;
    Walk::new(&graph, &storages).records(lists)
}

/// verl and SkyRL pickle a batch with the bytes of a whole torch file inside.
pub fn open_embedded(bytes: &Source) -> Result<Vec<(String, Tensor)>> {
    let is_archive = bytes.array::<4>(0).is_ok_and(|head| archive::matches(&head));
    let members = if is_archive {
        archive::members(bytes).unwrap_or_default()
    } else {
        Members::new()
    };
    let Some(folder) = folder_in(&members) else {
        return Ok(Vec::new());
    };
    Ok(parse_archive(&members, folder, Lists::AsOneRecord)?
        .into_iter()
        .flat_map(|record| record.views)
        .collect())
}

pub fn parse_legacy(source: &Source, lists: Lists) -> Result<Vec<Tensors>> {
    let (graph, storages) = read_legacy(source)?;
    Walk::new(&graph, &storages).records(lists)
}
