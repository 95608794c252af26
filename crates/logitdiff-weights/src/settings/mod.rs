//! The settings that change what a model computes. Every one counts, unless it is known to be harmless.
//!
//! `config` reads a config.json, and fills it with the defaults of its class from `classes`. `gguf` reads GGUF's
//! metadata. Each says what RoPE it gives, as `rope` frequencies. `compare` holds two of one kind against each other,
//! and `across` one of each kind. `names` and `gguf_keys` have the lists that these go by.

mod across;
mod classes;
mod compare;
mod config;
mod config_rope;
mod gguf;
mod gguf_keys;
mod names;
mod outcome;
mod rope;
mod source;

pub use compare::compare;
pub use gguf::ROPE_TENSORS;
pub use names::TIED_HEAD;
pub use outcome::{Comparison, Difference};
pub use source::{LinearAttention, Settings, Sizes};
