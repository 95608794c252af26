//! Pickles, read as data. Nothing that a file names is imported or called.

mod arrays;
mod graph;
mod machine;
mod walk;

pub use self::arrays::Storages;
pub use self::graph::{Graph, Node, Value};
pub use self::walk::Walk;
use crate::Result;
use crate::read::ReadOptions;
use crate::read::assemble::Tensors;
use crate::read::contents::Contents;
use crate::read::storage::Source;

pub fn matches(head: &[u8]) -> bool {
    matches!(head, [0x80, 2..=5, ..])
}

/// `pickle.dump` in a loop leaves one pickle after another.
pub fn parse(source: &Source, options: &ReadOptions) -> Result<Contents> {
    let (mut contents, mut offset) = (Contents::new("pickle"), 0);
    while offset < source.size() {
        let (records, end) = records_at(source, offset, options)?;
        contents.push_records(records)?;
        offset = end;
    }
    Ok(contents)
}

/// The records of the pickle at `offset`, and where it ends.
pub fn records_at(source: &Source, offset: u64, options: &ReadOptions) -> Result<(Vec<Tensors>, u64)> {
    let graph = Graph::read(source, offset)?;
    Ok((Walk::new(&graph, &Storages::default()).records(options)?, graph.end))
}

/// The arrays of the pickle at `offset`, with `prefix` before their names.
pub fn named_at(source: &Source, offset: u64, prefix: &str) -> Result<Tensors> {
    let graph = Graph::read(source, offset)?;
    Walk::new(&graph, &Storages::default()).named(graph.root, prefix)
}
