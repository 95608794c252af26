//! The relation that a scenario belongs to. One fault often shows in several, so it is named for the trigger that is left
//! once its scenario has been shrunk.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::requests::{Edit, Plain, Scenario};
use super::simpler::PAGE;

/// No engine's page is larger, so a fault in decoding that needs a longer sequence is one of length.
const LARGEST_PAGE: usize = 256;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[cfg_attr(feature = "schemars", derive(schemars::JsonSchema))]
#[serde(rename_all = "lowercase")]
pub enum Kind {
    Repeat,
    Decode,
    Length,
    Batch,
    Chunks,
    Cache,
    Abort,
    Adapter,
    Speculation,
    Sampler,
    /// The comparison with a reference model.
    Reference,
    /// What `chat` finds against that reference.
    Chat,
}

impl fmt::Display for Kind {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.pad(serde_json::json!(self).as_str().unwrap_or_default())
    }
}

impl Scenario {
    pub fn kind(&self, server_speculates: bool) -> Kind {
        let first = &self.calls[0];
        if self.plain == Plain::Nothing {
            Kind::Sampler
        } else if self.calls.iter().any(|call| call.hangs_up_after.is_some()) {
            Kind::Abort
        } else if self.calls.iter().any(|call| call.adapter.is_some()) || self.rescales_adapters() {
            Kind::Adapter
        } else if self.shares_a_prefix() {
            Kind::Cache
        } else if self.moves_chunk_edges() {
            Kind::Chunks
        } else if self.concurrency() > 1 {
            Kind::Batch
        } else if self.plain == Plain::Again {
            Kind::Repeat
        } else if first.generate == 1 || first.tokens() > LARGEST_PAGE {
            Kind::Length
        } else if server_speculates {
            Kind::Speculation
        } else {
            Kind::Decode
        }
    }

    pub fn shares_a_prefix(&self) -> bool {
        self.calls.iter().enumerate().any(|(index, call)| {
            let mut earlier = self.calls[..index].iter();
            let continues = index > 0 && call.prompt.edit == Some(Edit::Continue);
            continues || earlier.any(|other| other.prompt.text == call.prompt.text)
        })
    }

    /// A neighbour that decodes takes one token of each step, and so moves the edges of a long prompt's chunks.
    pub fn moves_chunk_edges(&self) -> bool {
        let [neighbour, subject] = &self.calls[..] else {
            return false;
        };
        neighbour.is_helper && self.concurrency() == 2 && subject.prompt.length > PAGE
    }
}
