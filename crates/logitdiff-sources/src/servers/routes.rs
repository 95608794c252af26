//! The request that each kind of server needs to score given tokens, and to generate.

use logitdiff_core::{Error, Result};
use serde_json::{Value, json};

use super::scored::Scored;
use super::scorer::{Route, Scorer};
use super::server::{COMPLETIONS, Engine, Server};
use crate::prompts::Prompt;

/// The most that vLLM and OpenAI's chat give without a special setting, and enough to measure the noise.
const DEFAULT_TOP_K: usize = 20;
/// The most that OpenAI's completions, and some of their imitations, give.
const FALLBACK_TOP_K: usize = 5;

impl<'a> Scorer<'a> {
    /// A server that is not known is tried on the start of `sample`, by the best route first.
    pub fn new(server: &'a Server, sample: &Prompt) -> Result<Self> {
        let asked = server.address.top_k;
        let by = |route, top_k| Self { server, route, top_k: asked.unwrap_or(top_k) };
        match server.engine {
            Engine::Vllm => return Ok(by(Route::PromptLogprobs, DEFAULT_TOP_K)),
            Engine::Sglang => return Ok(by(Route::InputLogprobs, DEFAULT_TOP_K)),
            Engine::LlamaCpp => return Ok(by(Route::EachPrefix, DEFAULT_TOP_K)),
            Engine::Other => {}
        }
        let sample = match sample {
            Prompt::Ids(ids) => Prompt::Ids(ids.iter().cycle().take(4).copied().collect()),
            Prompt::Text(_) => Prompt::Text("One, two, three".into()),
        };
        let by_id = matches!(sample, Prompt::Ids(_)).then(|| by(Route::PromptLogprobs, DEFAULT_TOP_K));
        for scorer in by_id.into_iter().chain([by(Route::Echo, DEFAULT_TOP_K)]) {
            let response = server.client.post(COMPLETIONS, &scorer.scoring_request(&sample))?;
            if scorer.read_prompt(&response, &sample).is_ok() {
                return Ok(scorer);
            }
        }
        // If this fails too, the first real request says why.
        Ok(by(Route::Echo, FALLBACK_TOP_K))
    }

    /// A row for every token of `prompt` but the last. `advance` is told of tokens as they are scored.
    pub fn score(&self, prompt: &Prompt, advance: &dyn Fn(usize)) -> Result<Scored> {
        if let (Route::EachPrefix, Prompt::Ids(tokens)) = (self.route, prompt) {
            return self.score_each_prefix(tokens, advance);
        }
        let response = self.server.client.post(self.path(), &self.scoring_request(prompt))?;
        let scored = self.read_prompt(&response, prompt)?;
        advance(prompt.size());
        Ok(scored)
    }

    /// `count` greedy tokens after `prompt`, in a request of its own, because vLLM keeps one that asks for the prompt's
    /// logprobs away from its prefix cache.
    pub fn generate(&self, prompt: &[u32], count: usize) -> Result<Scored> {
        let k = self.top_k;
        let body = match self.route {
            Route::EachPrefix => return self.generate_whole_characters(prompt, count),
            Route::InputLogprobs => json!({
                "input_ids": prompt, "return_logprob": true, "top_logprobs_num": k,
                "sampling_params": {"max_new_tokens": count, "temperature": 0, "ignore_eos": true},
            }),
            Route::PromptLogprobs | Route::Echo => self.server.request(json!({
                "prompt": prompt, "max_tokens": count, "temperature": 0, "logprobs": k, "ignore_eos": true,
                "return_tokens_as_token_ids": true,
            })),
        };
        self.read_generated(&self.server.client.post(self.path(), &body)?, prompt)
    }

    fn scoring_request(&self, prompt: &Prompt) -> Value {
        let k = self.top_k;
        // Some servers refuse to generate nothing.
        match self.route {
            Route::InputLogprobs => json!({
                "input_ids": prompt, "return_logprob": true, "logprob_start_len": 0, "top_logprobs_num": k,
                "sampling_params": {"max_new_tokens": 0, "temperature": 0},
            }),
            Route::PromptLogprobs => {
                self.server.request(json!({"prompt": prompt, "max_tokens": 1, "temperature": 0, "prompt_logprobs": k}))
            }
            Route::Echo | Route::EachPrefix => self
                .server
                .request(json!({"prompt": prompt, "max_tokens": 1, "temperature": 0, "echo": true, "logprobs": k})),
        }
    }
}

impl Server {
    /// The server's own tokens for `text`, with its BOS. Only an unknown server may have no route for that.
    pub(super) fn tokenize(&self, text: &str) -> Result<Option<Vec<u32>>> {
        let body = match self.engine {
            Engine::LlamaCpp => json!({"content": text, "add_special": true}),
            _ => self.request(json!({"prompt": text})),
        };
        let response = self.client.post("/tokenize", &body);
        let ids = response
            .as_ref()
            .ok()
            .and_then(|response| serde_json::from_value(response.json_if_ok()["tokens"].take()).ok());
        match ids.filter(|ids: &Vec<u32>| !ids.is_empty()) {
            None if self.engine != Engine::Other => {
                let next_step = "Give token ids: lists of them in --prompts FILE, or another run with --like.";
                let error: Error = response?.refusal(next_step);
                Err(error.at("/tokenize").in_file(&self.address.root))
            }
            ids => Ok(ids),
        }
    }
}
