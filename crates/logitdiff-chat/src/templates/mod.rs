//! Does a conversation give the same prompt?
//!
//! `conversations` lists those that are tried, with the `switches` that the template turns out to have. `comparison`
//! holds one prompt against the reference's, and against each of the `allowances`. `part` shrinks a conversation that
//! differs, by `simpler`, and `causes` names what is left.

mod allowances;
mod causes;
mod comparison;
mod conversations;
mod part;
mod simpler;
mod switches;

pub use part::{check_templates, glance_at_template};
