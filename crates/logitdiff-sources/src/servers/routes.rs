//! The request that each kind of server needs to score given tokens, and to generate.

use logitdiff_core::Result;
use logitdiff_files::{Flag, Message, message};
use serde_json::{Value, json};

use super::client::Response;
use super::route::{Route, Scoring, TOP_KS};
use super::scored::Scored;
use super::server::{COMPLETIONS, Engine, Server};
use crate::prompts::Prompt;

impl<'a> Scoring<'a> {
    /// None if the server cannot score given tokens. One that is not known is tried on the start of `sample`, by the
    /// best route first.
    pub fn new(server: &'a Server, sample: &Prompt) -> Result<Option<Self>> {
        let [most, fewer] = TOP_KS;
        let by = |route, top_k| Self {
            server,
            route,
            top_k: server.address.top_k.unwrap_or(top_k),
        };
        match server.engine {
            Engine::Vllm => return Ok(Some(by(Route::PromptLogprobs, most))),
            Engine::Sglang => return Ok(Some(by(Route::InputLogprobs, most))),
            Engine::LlamaCpp => return Ok(Some(by(Route::EachPrefix, most))),
            Engine::Ollama | Engine::TensorRt => return Ok(None),
            Engine::Other => {}
        }
        let sample = match sample {
            Prompt::Ids(ids) => Prompt::Ids(ids.iter().cycle().take(4).copied().collect()),
            Prompt::Text(_) => Prompt::Text("One, two, three".into()),
        };
        let by_id = matches!(sample, Prompt::Ids(_)).then(|| by(Route::PromptLogprobs, most));
        for scoring in by_id.into_iter().chain([by(Route::Echo, most)]) {
            let response = server.client.post(COMPLETIONS, &scoring.scoring_request(&sample))?;
            if scoring.read_prompt(&response, &sample).is_ok() {
                return Ok(Some(scoring));
            }
        }
        // An echo with a fault is still the route, so that the first real request says what is wrong with it.
        let scoring = by(Route::Echo, fewer);
        let response = server.client.post(COMPLETIONS, &scoring.scoring_request(&sample))?;
        Ok(is_echo(&response).then_some(scoring))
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
            Route::PromptLogprobs | Route::Echo => json!({
                "prompt": prompt, "max_tokens": count, "temperature": 0, "logprobs": k, "ignore_eos": true,
                "return_tokens_as_token_ids": true,
            }),
        };
        self.read_generated(
            &self.server.client.post(self.path(), &self.server.request(body))?,
            prompt,
        )
    }

    fn scoring_request(&self, prompt: &Prompt) -> Value {
        let k = self.top_k;
        // Some servers refuse to generate nothing.
        self.server.request(match self.route {
            Route::InputLogprobs => json!({
                "input_ids": prompt, "return_logprob": true, "logprob_start_len": 0, "top_logprobs_num": k,
                "sampling_params": {"max_new_tokens": 0, "temperature": 0},
            }),
            // Without the last parameter, early versions of vLLM's Rust front end key the maps by text.
            Route::PromptLogprobs if self.server.engine == Engine::Vllm => json!({
                "prompt": prompt, "max_tokens": 1, "temperature": 0, "prompt_logprobs": k,
                "return_tokens_as_token_ids": true,
            }),
            Route::PromptLogprobs => json!({"prompt": prompt, "max_tokens": 1, "temperature": 0, "prompt_logprobs": k}),
            Route::Echo | Route::EachPrefix => {
                json!({"prompt": prompt, "max_tokens": 1, "temperature": 0, "echo": true, "logprobs": k})
            }
        })
    }
}

/// Whether the reply to a request for one token has entries for more than that one.
fn is_echo(response: &Response) -> bool {
    let logprobs = &response.json_if_ok()["choices"][0]["logprobs"];
    [&logprobs["token_logprobs"], &logprobs["content"]]
        .iter()
        .any(|list| list.get(1).is_some())
}

impl Server {
    /// The server's own tokens for `text`, with its BOS. Only a server that does not score by ids may have none.
    pub(super) fn tokenize(&self, text: &str) -> Result<Option<Vec<u32>>> {
        let body = match self.engine {
            Engine::Ollama | Engine::TensorRt => return Ok(None),
            Engine::LlamaCpp => json!({"content": text, "add_special": true}),
            _ => self.request(json!({"prompt": text})),
        };
        let response = self.client.post("/tokenize", &body);
        let ids = response
            .as_ref()
            .ok()
            .and_then(|response| token_ids(response.json_if_ok()["tokens"].take()));
        match (ids, self.engine) {
            (ids @ Some(_), _) | (ids, Engine::Other) => Ok(ids),
            (None, Engine::Sglang) => self.tokenize_by_scoring(text).map(Some),
            (None, _) => Err(response?
                .refusal(give_ids())
                .at("/tokenize")
                .in_file(&self.address.root)),
        }
    }

    /// SGLang's gateway has only `/v1/tokenize`, which adds no BOS. Its workers list the tokens that they really read.
    fn tokenize_by_scoring(&self, text: &str) -> Result<Vec<u32>> {
        let body = json!({
            "text": text, "return_logprob": true, "logprob_start_len": 0,
            "sampling_params": {"max_new_tokens": 0, "temperature": 0},
        });
        let response = self.client.post("/generate", &self.request(body))?;
        let reply = response.json_if_ok();
        let entries = reply["meta_info"]["input_token_logprobs"]
            .as_array()
            .into_iter()
            .flatten();
        let ids = token_ids(entries.map(|entry| entry[1].clone()).collect());
        let is_whole = |ids: &Vec<u32>| reply["meta_info"]["prompt_tokens"] == ids.len();
        ids.filter(is_whole)
            .ok_or_else(|| response.refusal(give_ids()).at("/generate").in_file(&self.address.root))
    }
}

fn token_ids(list: Value) -> Option<Vec<u32>> {
    serde_json::from_value(list)
        .ok()
        .filter(|ids: &Vec<u32>| !ids.is_empty())
}

fn give_ids() -> Message {
    let (prompts, like) = (Flag::named("prompts"), Flag::named("like"));
    message!(
        "Give token ids: a file of them with {}, or another run with {}.",
        prompts,
        like
    )
}
