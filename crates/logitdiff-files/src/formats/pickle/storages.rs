//! The bytes of torch's tensors, which a pickle only refers to.

use std::collections::HashMap;

use super::graph::{Graph, Node, Value};
use crate::error::Result;
use crate::formats::damage::damaged;
use crate::storage::Source;
use crate::tensor::Element;

/// The storages that torch keeps outside a pickle.
#[derive(Default)]
pub struct Storages {
    pub by_key: HashMap<String, Source>,
    pub big_endian: bool,
}

/// torch's older format: five pickles (a magic number, a version, the machine, the object, the storages' keys), then
/// the storages.
pub fn read_legacy(source: &Source) -> Result<(Graph, Storages)> {
    let start = (0..3).try_fold(0, |offset, _| Graph::read(source, offset).map(|graph| graph.end))?;
    let graph = Graph::read(source, start)?;
    let keys = Graph::read(source, graph.end)?;
    let references = graph.nodes().filter_map(|node| {
        if let Node::Persistent(id) = node {
            reference(&graph, *id)
        } else {
            None
        }
    });
    let elements: HashMap<&str, Element> = references.collect();
    let (mut storages, mut offset) = (Storages::default(), keys.end);
    for &key in keys.items(keys.root) {
        let known = keys
            .text(key)
            .and_then(|key| elements.get_key_value(key))
            .filter(|(_, element)| element.size() > 0);
        let (key, element) = known.ok_or_else(|| damaged("torch file", "a storage is of no known type"))?;
        let length = u64::from_le_bytes(source.array(offset)?).saturating_mul(element.size() as u64);
        storages
            .by_key
            .insert((*key).to_owned(), source.window(offset + 8, length)?);
        offset += 8 + length;
    }
    Ok((graph, storages))
}

/// The key and the element of `("storage", torch.FloatStorage, key, device, count)`.
pub fn reference(graph: &Graph, id: Value) -> Option<(&str, Element)> {
    let &[_, class, key, ..] = graph.items(id) else {
        return None;
    };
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
