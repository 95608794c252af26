//! Writing files.

mod atomic;

pub use atomic::{AtomicFile, write_file};
