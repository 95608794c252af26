//! The ways to have a server generate with logprobs.

use serde_json::{Value, json};

use crate::prompts::Prompt;
use crate::servers::server::{CHAT, COMPLETIONS, Engine, OLLAMA_GENERATE, Server};

#[derive(Clone, Copy, PartialEq, Hash)]
pub enum Way {
    /// A completion of token ids, which leaves no doubt about what the server reads.
    Ids,
    /// A completion of text, which the server tokenises. Where all prompts open with one marker, such as a BOS, the
    /// server may add it by itself or need it spelled out.
    Text { spells_marker: bool },
    /// A user's message, to which the server applies its chat template. Servers know the limit on its answer's length
    /// by different names.
    Chat { limit: &'static str },
}

impl Way {
    /// Those that `engine` may have, the surest first.
    pub fn all_of(engine: Engine) -> Vec<Self> {
        let texts = [Self::Text { spells_marker: false }, Self::Text { spells_marker: true }];
        let chats = [
            Self::Chat { limit: "max_tokens" },
            Self::Chat {
                limit: "max_completion_tokens",
            },
        ];
        match engine {
            // Its OpenAI routes apply a template even to a completion, and give that no logprobs.
            Engine::Ollama => texts.into(),
            _ => [Self::Ids].into_iter().chain(texts).chain(chats).collect(),
        }
    }

    pub fn path(self, engine: Engine) -> &'static str {
        match self {
            Self::Chat { .. } => CHAT,
            _ if engine == Engine::Ollama => OLLAMA_GENERATE,
            _ => COMPLETIONS,
        }
    }

    /// Asks for `count` greedy tokens. An unknown server gets OpenAI's parameters alone, since OpenAI refuses others.
    pub fn request(self, server: &Server, prompt: &Prompt, count: usize, top_k: usize) -> Value {
        let mut body = match self {
            Self::Chat { limit } => json!({
                "messages": [{"role": "user", "content": prompt}], limit: count, "temperature": 0,
                "logprobs": true, "top_logprobs": top_k,
            }),
            _ if server.engine == Engine::Ollama => ollama_request(prompt, count, top_k),
            _ => json!({"prompt": prompt, "max_tokens": count, "temperature": 0, "logprobs": top_k}),
        };
        if server.engine == Engine::TensorRt && self == Self::Ids {
            // It then gives the generated ids in place of their text.
            body["detokenize"] = false.into();
        }
        server.request(body)
    }
}

/// Without the template, the stop strings and the penalties that a model may bring along.
pub fn ollama_request(prompt: &Prompt, count: usize, top_k: usize) -> Value {
    json!({
        "prompt": prompt, "raw": true, "think": false, "stream": false, "logprobs": true, "top_logprobs": top_k,
        "options": {
            "num_predict": count, "temperature": 0, "stop": [],
            "repeat_penalty": 1, "presence_penalty": 0, "frequency_penalty": 0,
        },
    })
}
