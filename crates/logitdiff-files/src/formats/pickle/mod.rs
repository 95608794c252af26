//! Pickles, read as data. Nothing that a file names is imported or called.

mod arrays;
mod graph;
mod machine;
mod packed;
mod storages;
mod walk;

pub use self::graph::Graph;
pub use self::storages::{Storages, read_legacy};
pub use self::walk::{Lists, OpenEmbedded, Walk};
use crate::error::Result;
use crate::limits;
use crate::storage::Source;
use crate::tensor::Tensors;

pub fn matches(head: &[u8]) -> bool {
    matches!(head, [0x80, 2..=5, ..])
}

/// `pickle.dump` in a loop leaves one pickle after another.
pub fn parse(source: &Source, lists: Lists, open_embedded: OpenEmbedded) -> Result<Vec<Tensors>> {
    let mut records = Vec::new();
    let mut offset = 0;
    while offset < source.size() {
        let graph = Graph::read(source, offset)?;
        records.extend(
            Walk::new(&graph, &Storages::default())
                .opening(open_embedded)
                .records(lists)?,
        );
        limits::check("records", records.len() as u64, limits::SEQUENCES)?;
        offset = graph.end;
    }
    Ok(records)
}

/// Adds the records of the pickle at `offset`, and returns where it ends.
pub fn add_records_at(source: &Source, offset: u64, lists: Lists, records: &mut Vec<Tensors>) -> Result<u64> {
    let graph = Graph::read(source, offset)?;
    records.extend(Walk::new(&graph, &Storages::default()).records(lists)?);
    limits::check("records", records.len() as u64, limits::SEQUENCES)?;
    Ok(graph.end)
}

/// The arrays of the pickle at `offset`, with `prefix` before their names.
pub fn named_at(source: &Source, offset: u64, prefix: &str) -> Result<Tensors> {
    let graph = Graph::read(source, offset)?;
    Walk::new(&graph, &Storages::default()).named(graph.root, prefix)
}
