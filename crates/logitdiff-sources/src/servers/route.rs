//! The routes by which servers score given tokens.

use super::server::{COMPLETIONS, Engine, Server};

/// The most alternatives that vLLM, Ollama and OpenAI's chat give without a special setting, which is enough to measure
/// the noise, and the most that OpenAI's completions and some of their imitations give.
pub const TOP_KS: [usize; 2] = [20, 5];

/// How a server scores a prompt.
#[derive(Clone, Copy, PartialEq)]
pub enum Route {
    /// vLLM's `prompt_logprobs`, which are keyed by id.
    PromptLogprobs,
    /// SGLang's `/generate`.
    InputLogprobs,
    /// llama.cpp, which only scores the token after a prompt.
    EachPrefix,
    /// OpenAI's `echo`, which names tokens by their text.
    Echo,
}

/// A server, with the way in which it is asked.
pub struct Scoring<'a> {
    pub server: &'a Server,
    pub route: Route,
    pub top_k: usize,
}

impl Scoring<'_> {
    /// Whether generated tokens come with their ids, without which no reference can score them.
    pub fn can_generate(&self) -> bool {
        self.route != Route::Echo && (self.route != Route::PromptLogprobs || self.server.engine == Engine::Vllm)
    }

    pub fn path(&self) -> &'static str {
        match self.route {
            Route::PromptLogprobs | Route::Echo => COMPLETIONS,
            Route::InputLogprobs => "/generate",
            Route::EachPrefix => "/completion",
        }
    }

    /// The parameter that asks for the prompt's logprobs, to name when it is ignored.
    pub fn prompt_parameter(&self) -> &'static str {
        match self.route {
            Route::PromptLogprobs => "prompt_logprobs",
            Route::InputLogprobs => "logprob_start_len",
            Route::EachPrefix => "n_probs",
            Route::Echo => "echo",
        }
    }
}
