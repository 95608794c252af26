//! What every dialect is read into.

use std::num::NonZeroU32;

use super::short::{ShortBytes, ShortText};
use crate::json::Json;

/// Stands for a negative id, which servers put in place of an image or of padding.
pub const PLACEHOLDER_ID: u32 = u32::MAX;

/// One reply, or one stream put together.
#[derive(Debug, Clone, Default)]
pub struct Answer {
    /// What the server calls it, in whatever type it chose.
    pub id: Option<Json>,
    pub model: Option<String>,
    /// In the order of their indices.
    pub choices: Vec<Choice>,
    pub usage: Usage,
    /// What the server said in place of an answer, or in the middle of one.
    pub error: Option<String>,
    /// A stream that stops before it says that it is over.
    pub cut: bool,
    pub streamed: bool,
}

#[derive(Debug, Clone, Copy, Default)]
pub struct Usage {
    pub prompt: Option<usize>,
    pub completion: Option<usize>,
    /// Completion tokens that the server keeps to itself.
    pub reasoning: Option<usize>,
    /// The completion tokens by llama.cpp's timings, which its streams give in place of a usage.
    pub timed: Option<usize>,
}

#[derive(Debug, Clone, Default)]
pub struct Choice {
    pub index: usize,
    pub text: Option<String>,
    /// Some tokens went to reasoning or to a tool call, so the text is not all of them.
    pub diverted: bool,
    pub finish_reason: Option<String>,
    /// Whether a later event of the stream must still finish it.
    pub goes_on: bool,
    /// Why SGLang gave up on it.
    pub aborted: Option<String>,
    /// Whether it holds all that earlier events held, as SGLang's do unless it streams incrementally.
    pub is_cumulative: bool,
    /// Whether the usage counts tokens that frame a message and have no entry, as that of OpenAI's Responses API does.
    pub counts_hidden_tokens: bool,
    /// Whether each token of a character that is split has an entry of its own.
    pub lists_fragments: bool,
    /// The logprobs that a stream's events gave one by one, where its last event then gave the whole list again.
    pub streamed_logprobs: Option<Vec<Option<f64>>>,
    /// Its own counts, in the dialects that have one choice to a reply.
    pub usage: Usage,
    /// The generated tokens, after the prompt's if it is echoed.
    pub output: Option<List>,
    /// The prompt's tokens, where they have a list of their own.
    pub prompt: Option<List>,
    pub output_ids: Vec<u32>,
    pub prompt_ids: Option<Vec<u32>>,
    /// Whether `output` starts with the prompt.
    pub echoed: bool,
}

impl Choice {
    pub fn lists(&self) -> impl Iterator<Item = (Part, &List)> {
        let lists = [(Part::Output, &self.output), (Part::Prompt, &self.prompt)];
        lists
            .into_iter()
            .filter_map(|(part, list)| Some((part, list.as_ref()?)))
    }

    /// Whether it ended at a stop string or an end token, either of which may be cut from the text.
    pub fn stopped(&self) -> bool {
        !matches!(self.finish_reason.as_deref(), Some("length" | "limit"))
    }
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Part {
    Prompt,
    Output,
}

#[derive(Debug, Clone)]
pub struct List {
    pub shape: Shape,
    /// The key that holds it in the reply.
    pub field: &'static str,
    pub rows: Vec<Row>,
    /// The first column found to be longer or shorter than the tokens beside it.
    pub uneven: Option<Uneven>,
    /// Whether it is one of SGLang's, which spell fragments of characters in Latin-1.
    pub may_be_latin1: bool,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Shape {
    /// `tokens`, `token_logprobs`, `top_logprobs` and `text_offset` side by side, with alternatives keyed by string.
    Columns,
    /// An object for each token, with `bytes` and a list of alternatives.
    Records,
    /// A map from id to `{logprob, rank, decoded_token}` for each token.
    IdMaps,
    /// `[logprob, id, text]` for each token.
    Triples,
}

#[derive(Debug, Clone)]
pub struct Uneven {
    pub column: &'static str,
    pub tokens: usize,
    pub length: usize,
}

#[derive(Debug, Clone, Default)]
pub struct Row {
    /// The token that stands here. In a map by id it is empty until it has been identified.
    pub own: Score,
    pub top: Box<[Score]>,
    pub listing: Listing,
    pub offset: Option<i64>,
    pub origin: Origin,
    /// Whether it came with the logprob 0 that llama.cpp gives a drafted token, which has been taken out.
    pub is_drafted: bool,
}

impl List {
    /// Only an echo of the prompt starts with a token that the server did not score.
    pub fn starts_unscored(&self) -> bool {
        self.rows
            .first()
            .is_some_and(|row| row.own.logprob.is_none() && row.top.is_empty() && !row.is_drafted)
    }
}

/// How a list of alternatives was made, which decides whether the actual token is in it on merit.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub enum Listing {
    /// The likeliest tokens and no other.
    #[default]
    Exact,
    /// Best first, except that vLLM's chat replies put the actual token first wherever it ranks.
    Ordered,
    /// A map with the actual token added, in which tokens of one spelling overwrite each other.
    Keyed,
}

/// Where a row was read from, so that a repair can write it back.
#[derive(Debug, Clone, Copy, Default)]
pub struct Origin {
    pub frame: u32,
    /// The place in that frame's `choices`, if it has them.
    pub slot: Option<u32>,
    pub position: u32,
}

/// A large reply has millions of these, so their size decides its memory.
#[derive(Debug, Clone, Default)]
pub struct Score {
    pub token: Option<ShortText>,
    pub id: Option<u32>,
    pub bytes: Option<ShortBytes>,
    pub logprob: Option<f64>,
    pub rank: Option<NonZeroU32>,
    /// Whether it came as a probability that the sampler left, and not as the model's own logprob.
    pub after_sampling: bool,
    /// Whether its text may as well be the Latin-1 spelling of another token's bytes.
    pub may_be_fragment: bool,
}
