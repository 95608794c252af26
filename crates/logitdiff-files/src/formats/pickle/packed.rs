//! Arrays that libraries pickle as bytes with a description, to spare the time that torch's own pickling takes.

use super::graph::{Graph, Node, Value};
use crate::error::Result;
use crate::formats::damage::damaged;
use crate::limits;
use crate::tensor::{Element, Tensor};

/// A dict of `data`, `dtype` and `shape`, as SkyRL writes each tensor of a batch.
pub fn described_bytes(graph: &Graph, value: Value) -> Option<Result<Tensor>> {
    let Node::Span { bytes, is_text: false } = graph.node(graph.field(value, "data")?)? else {
        return None;
    };
    let element = element(graph, graph.field(value, "dtype")?)?;
    Some(Tensor::packed(
        bytes,
        element,
        0,
        &shape(graph, graph.field(value, "shape")?)?,
    ))
}

/// The tensors of a consolidated TensorDict, as verl's batches are. `storage` holds the bytes of them all.
pub fn consolidated(graph: &Graph, metadata: Value, storage: &Tensor) -> Result<Vec<(String, Tensor)>> {
    let leaves = graph.field(metadata, "leaves").and_then(|leaves| graph.node(leaves));
    let Some(Node::Dict(leaves)) = leaves else {
        return Ok(Vec::new());
    };
    let mut tensors = Vec::new();
    for &[key, leaf] in leaves.as_chunks().0 {
        let described = || {
            let &[dtype, axes, Value::Int(start @ 0..), ..] = graph.items(leaf) else {
                return None;
            };
            Some((
                graph.text(key)?,
                element(graph, dtype)?,
                shape(graph, axes)?,
                start as u64,
            ))
        };
        let (name, element, shape, start) =
            described().ok_or_else(|| damaged("TensorDict", "an entry has no shape"))?;
        tensors.push((name.to_owned(), storage.reinterpreted(element, start, &shape)?));
    }
    Ok(tensors)
}

fn element(graph: &Graph, name: Value) -> Option<Element> {
    Some(Element::from_name(graph.text(name)?.trim_start_matches("torch.")))
}

fn shape(graph: &Graph, list: Value) -> Option<Vec<usize>> {
    let lengths = Some(graph.items(list)).filter(|lengths| lengths.len() <= limits::AXES)?;
    let length = |&item| {
        if let Value::Int(length @ 0..) = item {
            Some(length as usize)
        } else {
            None
        }
    };
    lengths.iter().map(length).collect()
}
