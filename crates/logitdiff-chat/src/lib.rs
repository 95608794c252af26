//! Checks the layer between a client and the model: does the model read what it should, and does the client get what
//! the model wrote?
//!
//! The **reference** is a model's own `tokenizer.json`, chat template and generation config. The **candidate** is a
//! server, a GGUF file or another folder. No weights are needed, and there is no noise: both sides are given the same
//! texts and conversations, and any difference is shrunk until it names its cause.
//!
//! Some differences are an engine's documented way, as when it joins a list of text parts with line breaks. Each such
//! **allowance** is proven by making the reference do the same, and is then a note.
//!
//! # The flow
//!
//! `flow` shows the steps on one screen. Each module uses only those above it.
//!
//! | module | does |
//! | --- | --- |
//! | `conversation`, `samples` | say what a client sends, and hold the tools and messages that are sent |
//! | `setup` | reads what a folder or a GGUF file says of its tokenizer, templates, stops and sampling |
//! | `library` | lists what is asked of `tokenizers` and transformers, which run in Python |
//! | `server` | lists what is asked of a server, in no engine's dialect |
//! | `outcome` | holds what one part has found |
//! | `renderer`, `sides` | render a template, and join all this into the reference and the candidate |
//! | `turns` | finds what the model would write, by its template |
//! | `tokens`, `templates`, `stops`, `defaults`, `parsers`, `images` | each check one part |
//! | `report` | lays the result out |
//!
//! This crate serves the `logitdiff` command and its Python package. Its API may change in any release.

pub mod conversation;
mod defaults;
mod excerpt;
mod flow;
pub mod images;
pub mod library;
mod outcome;
mod parsers;
mod renderer;
mod report;
mod samples;
pub mod server;
pub mod setup;
mod shrink;
mod sides;
mod stops;
mod templates;
mod tokens;
mod turns;

pub use flow::{check, glance_at_files, glance_at_server};
pub use report::ChatReport;
pub use sides::{Candidate, Sides};
