//! JSON as a tree that keeps what `serde_json`'s loses: NaN, infinities, the order of keys and repeated keys.

mod parsing;
mod tree;
mod value;

pub use parsing::{NESTING, SyntaxError};
pub use tree::Json;
pub use value::Items;
