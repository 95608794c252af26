//! A model's weights and settings, in any container. Opening reads only headers, and values are decoded on demand.

mod blocks;
mod files;
mod folder;
mod matrix;
mod model;
mod packings;
mod rounding;
mod tokenizer;

pub use files::files_of;
pub use matrix::{Matrix, Tile};
pub use model::{Checkpoint, Weight};
pub use rounding::{Freedom, Grid, Quantiser, magnitude};
