//! A model's weights and settings, in any container. Opening reads only headers, and values are decoded on demand.

mod blocks;
mod files;
mod grouped;
mod matrix;
mod model;
mod quantised;
mod settings;

pub use files::files_of;
pub use matrix::{Matrix, Rounding, Tile};
pub use model::{Checkpoint, Weight};
pub use settings::Setting;
