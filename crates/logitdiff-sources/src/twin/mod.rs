//! A twin's folder, and what is said about it. The worker's `_twin` package makes the twin itself.

mod folder;
mod summary;

pub use folder::TwinFolder;
pub use summary::Twin;
