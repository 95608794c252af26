//! Says where each of the reference's tensors must lie in the candidate. A `Link` is one such place.
//!
//! `sheets` cuts both checkpoints into matrices, and `pair` links them in three steps:
//!
//! 1. A sheet goes with the one of the same name.
//! 2. `roles` knows transformers' and GGUF's names, and `parts` says what each such tensor holds, and in which form.
//!    `by_name` joins the parts of the two sides.
//! 3. What is left has names of a port's own. `port` makes a rule for each kind of tensor from a few that `matrices`
//!    and `vectors` find by their content, and `conventions` holds the rules to each other.
//!
//! Content never moves a tensor to another layer or expert. `locate` uses it only to name a fault.

mod by_name;
mod conventions;
mod heads;
mod link;
mod locate;
mod matrices;
mod names;
mod pair;
mod parts;
mod port;
mod roles;
mod sheets;
mod vectors;

pub use link::{Change, Lines, Link, Order};
pub use locate::other_places;
pub use pair::{Basis, Pairing, pair};
pub use sheets::{Sheet, Sides};
