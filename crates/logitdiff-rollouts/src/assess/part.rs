//! A part of a batch, and the ways to count along a response.

use serde::Serialize;

use crate::batch::{Batch, Response};
use logitdiff_core::internal::judge::Logprobs;

#[derive(Debug, Clone, Copy, PartialEq, Serialize)]
#[cfg_attr(feature = "schemars", derive(schemars::JsonSchema))]
#[serde(rename_all = "lowercase")]
pub enum Axis {
    /// Turns, from 0.
    Turn,
    /// Tokens from the first sampled one.
    Response,
    /// Tokens from the start of the prompt.
    Sequence,
}

impl Axis {
    /// Where each of the response's tokens lies.
    pub fn along(self, response: &Response) -> impl Iterator<Item = u32> + Clone {
        response
            .tokens
            .iter()
            .zip(response.turns())
            .map(move |(token, turn)| match self {
                Self::Turn => turn,
                Self::Response => token.position,
                Self::Sequence => response.prompt_length + token.position,
            })
    }
}

/// Some responses, by their indices in the batch, from a place on.
pub struct Part {
    pub responses: Vec<usize>,
    pub axis: Axis,
    pub from: u32,
}

impl Part {
    pub fn whole(responses: Vec<usize>) -> Self {
        Self {
            responses,
            axis: Axis::Response,
            from: 0,
        }
    }

    pub fn logprobs<'a>(&'a self, batch: &'a Batch) -> impl Iterator<Item = Logprobs> + Clone {
        self.responses
            .iter()
            .map(|&index| &batch.responses[index])
            .flat_map(|response| {
                let before = self.axis.along(response).take_while(|&place| place < self.from).count();
                response.logprobs().skip(before)
            })
    }

    pub fn sequences(&self, batch: &Batch) -> Vec<usize> {
        self.responses
            .iter()
            .map(|&index| batch.responses[index].number)
            .collect()
    }
}
