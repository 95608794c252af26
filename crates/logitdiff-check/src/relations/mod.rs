//! The relations. Each is one small file, with its scenarios and with how it knows that their path was taken.

mod abort;
mod adapter;
mod batch;
mod cache;
mod chunks;
mod decode;
mod length;
mod relation;
mod repeat;
mod sampler;
mod seen;
mod speculation;

pub use chunks::beside_a_neighbour;
pub use relation::{Coverage, Relation};
pub use seen::Seen;

/// In the order in which they are first tried: a fault is best met where it is loudest, and one at a chunk's edge
/// shows faintly in most of the others.
pub const RELATIONS: [Relation; 10] = [
    repeat::RELATION,
    chunks::RELATION,
    decode::RELATION,
    cache::RELATION,
    batch::RELATION,
    sampler::RELATION,
    abort::RELATION,
    adapter::RELATION,
    speculation::RELATION,
    length::RELATION,
];
