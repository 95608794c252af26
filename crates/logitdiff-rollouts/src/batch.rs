//! One step's sampled tokens, with each side's logprob of them.

use logitdiff_core::internal::judge::Logprobs;

#[derive(Default)]
pub struct Batch {
    /// Those that the mask keeps a token of.
    pub responses: Vec<Response>,
    /// How many sequences were read, kept or not.
    pub sequences: usize,
    /// The trainer whose names the dump has.
    pub layout: &'static str,
    /// What makes that trainer log each side.
    pub trainer_setting: &'static str,
    pub sampler_setting: &'static str,
    pub has_mask: bool,
}

pub struct Response {
    /// Its number among the batch's sequences.
    pub number: usize,
    pub rank: Option<u32>,
    /// Only the tokens that the mask keeps, and at least one.
    pub tokens: Vec<Token>,
    /// How many tokens the model had read before the first of them.
    pub prompt_length: u32,
    /// Every id that the dump has of the sequence, and the index there of the first kept token.
    pub ids: Vec<u32>,
    pub first_id: usize,
}

#[derive(Clone, Copy)]
pub struct Token {
    /// Counted from the response's first kept token, through any masked ones.
    pub position: u32,
    pub logprobs: Logprobs,
}

impl Batch {
    pub fn append(&mut self, mut later: Self) {
        later
            .responses
            .iter_mut()
            .for_each(|response| response.number += self.sequences);
        let mut responses = std::mem::take(&mut self.responses);
        responses.append(&mut later.responses);
        *self = Self {
            responses,
            sequences: self.sequences + later.sequences,
            ..later
        };
    }

    pub fn logprobs(&self) -> impl Iterator<Item = Logprobs> + Clone {
        self.responses.iter().flat_map(Response::logprobs)
    }

    pub fn token_count(&self) -> usize {
        self.responses.iter().map(|response| response.tokens.len()).sum()
    }

    /// No more than about `most` tokens, from all over the batch.
    pub fn some_tokens(&self, most: usize) -> impl Iterator<Item = &Token> + Clone {
        let step = self.token_count().div_ceil(most).max(1);
        // Each response starts elsewhere, so that no position is favoured.
        self.responses
            .iter()
            .flat_map(move |response| response.tokens.iter().skip(response.number % step).step_by(step))
    }
}

impl Response {
    pub fn logprobs(&self) -> impl Iterator<Item = Logprobs> + Clone {
        self.tokens.iter().map(|token| token.logprobs)
    }

    /// Each token's turn, from 0. Masked tokens, such as a tool's reply, part one turn from the next.
    pub fn turns(&self) -> impl Iterator<Item = u32> + Clone {
        let turns = self
            .tokens
            .chunk_by(|earlier, later| earlier.position + 1 == later.position);
        (0..)
            .zip(turns)
            .flat_map(|(turn, tokens)| std::iter::repeat_n(turn, tokens.len()))
    }
}
