//! One file for each binary format. Each parses a header and yields views, and `container` tells which one applies.

mod archive;
mod bare_floats;
mod container;
mod damage;
mod gguf;
mod npy;
mod numpy_types;
mod pickle;
mod safetensors;
mod safetensors_writer;
mod torch;
mod unreadable;
mod wrappers;

pub use bare_floats::numbers as bare_numbers;
pub use container::{Format, Unwrapped, records};
pub use damage::damaged;
pub use gguf::{Gguf, matches as is_gguf};
pub use pickle::Lists;
pub use safetensors_writer::{Header, TensorWriter};
pub use unreadable::unreadable;
