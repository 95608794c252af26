//! Containers: bytes, the named tensors and JSON in them, and files that are written whole. Nothing here knows what a
//! logit or a run is.

pub mod atomic;
pub mod fields;
pub mod formats;
pub mod json;
pub mod limits;
pub mod names;
mod open;
mod spool;
pub mod storage;
pub mod tensor;

pub use open::open;
