//! Writing files.

mod atomic;
mod lines;

pub use atomic::{AtomicFile, write_file};
pub use lines::json_line;
