//! A server that takes single requests of any shape, with their sampling, cache and adapter, in any engine's dialect.
//!
//! An [`Ask`] says what is wanted, `dialect` spells it as a [`Wire`], [`LiveServer`] sends that, and `reading` turns
//! the reply into a [`Generation`]. `features` finds out what the server offers. Nothing here knows why it is asked.

mod ask;
mod dialect;
mod features;
mod reading;
mod server;

pub use ask::{Ask, Sampling, Wire};
pub use dialect::Dialect;
pub use features::{Features, Flags};
pub use reading::{Generation, Refusal};
pub use server::{Attempt, LiveServer};
