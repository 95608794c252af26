//! What `chat` asks of a server, in each engine's dialect.
//!
//! `openai` has the routes that all share, and `messages` reads their replies. `llama_cpp`, `vllm` and `ollama` add what
//! those engines show, and `other` does with what any server has.

mod llama_cpp;
mod messages;
mod ollama;
mod openai;
mod other;
mod vllm;

use logitdiff_chat::server::Server as ChatServer;
use logitdiff_core::Result;

use super::server::{Engine, Server};
use openai::OpenAi;

impl Server {
    pub fn for_chat(&self) -> Result<Box<dyn ChatServer + '_>> {
        let api = OpenAi { server: self };
        Ok(match self.engine {
            Engine::LlamaCpp => Box::new(llama_cpp::LlamaCpp::new(api)?),
            Engine::Vllm => Box::new(vllm::Vllm::new(api)),
            Engine::Ollama => Box::new(ollama::Ollama::new(api)?),
            Engine::Sglang | Engine::TensorRt | Engine::Other => Box::new(other::Other { api }),
        })
    }
}
