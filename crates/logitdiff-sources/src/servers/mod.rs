//! Inference servers: recognising them, recording runs from them, and probing them. Their names stop here.
//!
//! `scorer` is what a comparison asks. `server` tells the engine, `route` names the route that it needs, `routes` and
//! `each_prefix` make the requests, `scored` checks the replies, and `record` writes the run. A server that has no such
//! route goes to `generation`. `live` takes single requests of any shape, for `check`, and `chat` those of `chat`.

mod address;
pub mod chat;
mod client;
mod each_prefix;
mod generation;
mod journal;
mod listing;
pub mod live;
mod probes;
mod record;
mod redaction;
mod route;
mod routes;
mod scored;
mod scorer;
mod server;

pub use address::Address;
pub use generation::{is_bare, refuse_bare_beside_scored};
pub use probes::ProbeOutcome;
pub use scorer::ServerScorer;
pub use server::Server;
