//! A run: the scores that one implementation gave to some sequences of tokens, whichever file they came from.

mod basis;
mod batch;
mod dump;
pub mod golden;
mod masks;
mod op_names;
mod own_state;
mod partial;
mod sequence;

pub use basis::Basis;
pub use batch::Batch;
pub use dump::{Dump, Span};
pub use masks::{MASK_CEILING, is_masked, is_number};
pub use op_names::{is_named_as_a_copy, is_named_as_an_input, layer_in_name, name_in_any_layer};
pub use own_state::OwnState;
pub use partial::{ActualRows, FLOOR, Logprob, PartialRow, PartialRows, is_floor};
pub use sequence::{
    GREEDY_TOKENS, HOLDS_RANKS, HOLDS_VECTORS, Run, SPELLED_TOKEN_BIT, Scores, Sequence, Start, StoredFloor,
    UNKNOWN_TOKEN,
};
