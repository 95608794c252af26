//! How each engine spells a request. Every sampling setting is sent, since engines and models have defaults of their own.

use serde_json::{Value, json};

use super::ask::{Ask, Sampling, Wire};
use crate::servers::probes::merged;
use crate::servers::server::{CHAT, COMPLETIONS, Engine, OLLAMA_GENERATE};

#[derive(Clone, Copy, PartialEq)]
pub enum Dialect {
    Vllm,
    Sglang,
    LlamaCpp,
    Ollama,
    TensorRt,
    /// OpenAI's own parameters and no others, which it would refuse.
    Completions,
    /// Servers know the limit on the answer's length by different names.
    Chat {
        limit: &'static str,
    },
}

impl Dialect {
    /// Those that `engine` may speak, the richest first. A gateway often has vLLM behind it.
    pub(super) fn all_of(engine: Engine) -> Vec<Self> {
        let own = match engine {
            Engine::Vllm | Engine::Other => Self::Vllm,
            Engine::Sglang => Self::Sglang,
            Engine::LlamaCpp => Self::LlamaCpp,
            Engine::TensorRt => Self::TensorRt,
            // Its OpenAI routes apply a template even to a completion, and give that no logprobs.
            Engine::Ollama => return vec![Self::Ollama],
        };
        let chats = ["max_tokens", "max_completion_tokens"].map(|limit| Self::Chat { limit });
        [own, Self::Completions].into_iter().chain(chats).collect()
    }

    pub fn takes_ids(self) -> bool {
        matches!(self, Self::Vllm | Self::Sglang | Self::LlamaCpp)
    }

    pub fn scores_prompts(self) -> bool {
        matches!(self, Self::Vllm | Self::Sglang)
    }

    /// Whether a generation can be sent back as part of a prompt. A chat's template would close the turn first.
    pub fn can_continue(self) -> bool {
        !matches!(self, Self::Chat { .. })
    }

    pub fn has_top_k_and_min_p(self) -> bool {
        !matches!(self, Self::Completions | Self::Chat { .. })
    }

    /// SGLang heeds a seed only in its deterministic mode, and hosted servers promise nothing.
    pub fn heeds_seeds(self) -> bool {
        self.has_top_k_and_min_p() && self != Self::Sglang
    }

    /// Whether its cache holds only each slot's last prompt, so that any other request clears it.
    pub fn caches_one_prompt(self) -> bool {
        self == Self::Ollama
    }

    /// `alternatives` is how many top logprobs each row is to have.
    pub(super) fn wire(self, ask: &Ask, alternatives: usize) -> Wire {
        let (path, mut body) = match self {
            Self::Vllm => (COMPLETIONS, vllm(ask, alternatives)),
            Self::Sglang => ("/generate", sglang(ask, alternatives)),
            Self::LlamaCpp => ("/completion", llama_cpp(ask, alternatives)),
            Self::Ollama => (OLLAMA_GENERATE, ollama(ask, alternatives)),
            Self::TensorRt => (COMPLETIONS, tensor_rt(ask, alternatives)),
            Self::Completions => (COMPLETIONS, completion(ask, alternatives)),
            Self::Chat { limit } => (CHAT, chat(ask, alternatives, limit)),
        };
        body["stream"] = ask.streams.into();
        if ask.streams && [COMPLETIONS, CHAT].contains(&path) {
            body["stream_options"] = json!({"include_usage": true});
        }
        Wire { path, body }
    }
}

/// The settings that all engines name alike.
fn usual_settings(sampling: Sampling) -> Value {
    let penalty = sampling.penalty.unwrap_or(0.0);
    let mut settings = json!({
        "temperature": sampling.temperature, "top_p": sampling.top_p.unwrap_or(1.0),
        "presence_penalty": penalty, "frequency_penalty": penalty,
    });
    if let Some(seed) = sampling.seed {
        settings["seed"] = seed.into();
    }
    settings
}

/// `no_top_k` is the engine's number for keeping every token.
fn all_settings(sampling: Sampling, no_top_k: i64) -> Value {
    let top_k = sampling.top_k.map_or(no_top_k, |count| count as i64);
    let more = json!({"top_k": top_k, "min_p": sampling.min_p.unwrap_or(0.0)});
    merged(&usual_settings(sampling), more)
}

fn completion(ask: &Ask, alternatives: usize) -> Value {
    let own = json!({"prompt": ask.prompt, "max_tokens": ask.generate, "logprobs": alternatives});
    merged(&usual_settings(ask.sampling), own)
}

fn chat(ask: &Ask, alternatives: usize, limit: &str) -> Value {
    let own = json!({
        "messages": [{"role": "user", "content": ask.prompt}], limit: ask.generate,
        "logprobs": true, "top_logprobs": alternatives,
    });
    merged(&usual_settings(ask.sampling), own)
}

fn tensor_rt(ask: &Ask, alternatives: usize) -> Value {
    let body = merged(&completion(ask, alternatives), all_settings(ask.sampling, 0));
    merged(&body, json!({"repetition_penalty": 1.0, "ignore_eos": true}))
}

fn vllm(ask: &Ask, alternatives: usize) -> Value {
    let own = json!({"repetition_penalty": 1.0, "ignore_eos": true, "return_tokens_as_token_ids": true});
    let mut body = merged(
        &completion(ask, alternatives),
        merged(&all_settings(ask.sampling, -1), own),
    );
    if ask.scores_prompt {
        body["prompt_logprobs"] = alternatives.into();
    }
    if let Some(salt) = &ask.salt {
        body["cache_salt"] = salt.as_str().into();
    }
    body
}

fn sglang(ask: &Ask, alternatives: usize) -> Value {
    let own = json!({"max_new_tokens": ask.generate, "repetition_penalty": 1.0, "ignore_eos": true});
    let mut body = json!({
        "input_ids": ask.prompt, "sampling_params": merged(&all_settings(ask.sampling, -1), own),
        "return_logprob": true, "top_logprobs_num": alternatives,
    });
    if ask.scores_prompt {
        body["logprob_start_len"] = 0.into();
    }
    if let Some(salt) = &ask.salt {
        body["extra_key"] = salt.as_str().into();
    }
    body
}

fn llama_cpp(ask: &Ask, alternatives: usize) -> Value {
    let own = json!({
        "prompt": ask.prompt, "n_predict": ask.generate, "n_probs": alternatives, "return_tokens": true,
        "cache_prompt": ask.salt.is_none(), "ignore_eos": ask.must_go_on, "repeat_penalty": 1.0, "mirostat": 0,
        "dynatemp_range": 0.0, "samplers": ["penalties", "top_k", "top_p", "min_p", "temperature"],
    });
    merged(&all_settings(ask.sampling, 0), own)
}

fn ollama(ask: &Ask, alternatives: usize) -> Value {
    let own = json!({"num_predict": ask.generate, "stop": [], "repeat_penalty": 1.0});
    json!({
        "prompt": ask.prompt, "raw": true, "think": false, "logprobs": true, "top_logprobs": alternatives,
        "options": merged(&all_settings(ask.sampling, 0), own),
    })
}
