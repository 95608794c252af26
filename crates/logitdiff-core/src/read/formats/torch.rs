//! `torch.save`: a pickle whose tensors refer to storages kept outside it.

use std::collections::HashMap;

use super::archive::Members;
use super::damaged;
use super::pickle::{Graph, Node, Storages, Value, Walk};
use crate::read::ReadOptions;
use crate::read::contents::Contents;
use crate::read::storage::Source;
use crate::read::tensor::Element;
use crate::{Error, Result};

/// The number that the first pickle of the older format holds.
const LEGACY_MAGIC: &[u8] = b"\x8a\x0a\x6c\xfc\x9c\x46\xf9\x20\x6a\xa8\x50\x19";

pub fn matches_legacy(head: &[u8]) -> bool {
    // From protocol 4 on, a frame's opcode and length come first.
    head.first() == Some(&0x80)
        && [2, 11].iter().any(|&at| head.get(at..).is_some_and(|rest| rest.starts_with(LEGACY_MAGIC)))
}

pub fn parse_archive(members: &Members, folder: &str, options: &ReadOptions) -> Result<Contents> {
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
    contents("torch file", &graph, &storages, options)
}

pub fn parse_legacy(source: &Source, options: &ReadOptions) -> Result<Contents> {
    let (graph, storages) = read_legacy(source)?;
    contents("torch file in the older format", &graph, &storages, options)
}

fn contents(format: &'static str, graph: &Graph, storages: &Storages, options: &ReadOptions) -> Result<Contents> {
    let mut contents = Contents::new(format);
    contents.push_records(Walk::new(graph, storages).records(options)?)?;
    Ok(contents)
}

/// Five pickles (a magic number, a version, the machine, the object, the storages' keys), then the storages.
pub fn read_legacy(source: &Source) -> Result<(Graph, Storages)> {
    let start = (0..3).try_fold(0, |offset, _| Graph::read(source, offset).map(|graph| graph.end))?;
    let graph = Graph::read(source, start)?;
    let keys = Graph::read(source, graph.end)?;
    let references =
        graph.nodes().filter_map(|node| if let Node::Persistent(id) = node { reference(&graph, *id) } else { None });
    let elements: HashMap<&str, Element> = references.collect();
    let (mut storages, mut offset) = (Storages::default(), keys.end);
    for &key in keys.items(keys.root) {
        let known =
            keys.text(key).and_then(|key| elements.get_key_value(key)).filter(|(_, element)| element.size() > 0);
        let (key, element) = known.ok_or_else(|| damaged("torch file", "a storage is of no known type"))?;
        let length = u64::from_le_bytes(source.array(offset)?).saturating_mul(element.size() as u64);
        storages.by_key.insert((*key).to_owned(), source.window(offset + 8, length)?);
        offset += 8 + length;
    }
    Ok((graph, storages))
}

/// The key and the element of `("storage", torch.FloatStorage, key, device, count)`.
pub fn reference(graph: &Graph, id: Value) -> Option<(&str, Element)> {
    let &[_, class, key, ..] = graph.items(id) else { return None };
    let name = match graph.global(class)?.rsplit('.').next()?.strip_suffix("Storage")? {
        "Double" => "float64",
        "Float" => "float32",
        "Half" => "float16",
        "BFloat16" => "bfloat16",
        "Long" => "int64",
        "Int" => "int32",
        "Short" => "int16",
        "Char" => "int8",
        "Byte" | "Untyped" => "uint8",
        "Bool" => "bool",
        other => other,
    };
    Some((graph.text(key)?, Element::from_name(name)))
}
