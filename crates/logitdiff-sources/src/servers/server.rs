//! What a server is, and what it serves.

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex};

use logitdiff_core::Result;
use serde_json::Value;

use super::address::Address;
use super::client::Client;
use super::listing::{Adapter, Listing};
use crate::observer::Observer;

pub const COMPLETIONS: &str = "/v1/completions";
pub const CHAT: &str = "/v1/chat/completions";
pub const OLLAMA_GENERATE: &str = "/api/generate";

/// A server that has answered.
pub struct Server {
    pub(super) address: Address,
    pub(super) client: Client,
    pub(super) engine: Engine,
    pub(super) model: Option<String>,
    adapter: Option<Adapter>,
    /// The most tokens that a sequence may have, where the server says.
    pub(super) context: Option<usize>,
    pub(super) observer: Arc<dyn Observer>,
    /// What the user should know about the run that is being recorded.
    notes: Mutex<BTreeSet<String>>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Engine {
    Vllm,
    Sglang,
    LlamaCpp,
    Ollama,
    TensorRt,
    Other,
}

impl Server {
    /// Asks the server what it is and what it serves.
    pub fn connect(address: &Address, observer: &Arc<dyn Observer>) -> Result<Self> {
        let client = Client::new(address, observer)?;
        let models = client.get("/v1/models")?;
        let listing = Listing::new(address, &models)?;
        let (engine, settings) = recognise(&client, listing.owner());
        let context = listing
            .context()
            .or(settings["default_generation_settings"]["n_ctx"].as_u64());
        let server = Self {
            address: address.clone(),
            model: listing.name.map(str::to_owned),
            adapter: listing.adapter().filter(|_| engine == Engine::Sglang),
            context: context.map(|length| length as usize).filter(|&length| length > 0),
            client,
            engine,
            observer: Arc::clone(observer),
            notes: Mutex::default(),
        };
        let answers_to_any_name = matches!(engine, Engine::LlamaCpp | Engine::TensorRt);
        if let (true, Some(name), Some(served)) = (answers_to_any_name, listing.name, listing.in_place_of_unlisted()) {
            server.note(format!(
                "The server does not list the model {name:?}, and answers to any name, so this may be {served:?}."
            ));
        }
        Ok(server)
    }

    /// A request's body, with the model's name.
    pub(super) fn request(&self, mut body: Value) -> Value {
        if let Some(adapter) = &self.adapter {
            body["model"] = adapter.base.as_str().into();
            body["lora_path"] = adapter.name.as_str().into();
        } else if let Some(model) = &self.model {
            body["model"] = model.as_str().into();
        }
        body
    }

    pub(super) fn note(&self, note: impl Into<String>) {
        self.notes.lock().expect("no worker panics").insert(note.into());
    }

    pub(super) fn take_notes(&self) -> Vec<String> {
        std::mem::take(&mut *self.notes.lock().expect("no worker panics"))
            .into_iter()
            .collect()
    }

    pub(super) fn engine_name(&self) -> &'static str {
        match self.engine {
            Engine::Vllm => "vLLM",
            Engine::Sglang => "SGLang",
            Engine::LlamaCpp => "llama.cpp",
            Engine::Ollama => "Ollama",
            Engine::TensorRt => "TensorRT-LLM",
            Engine::Other => "an OpenAI-compatible server",
        }
    }
}

/// The engine, and llama.cpp's settings. A gateway may rewrite the list of models, so own routes are tried too.
fn recognise(client: &Client, owner: &str) -> (Engine, Value) {
    match owner {
        "vllm" | "vllm-frontend-rs" => return (Engine::Vllm, Value::Null),
        "sglang" => return (Engine::Sglang, Value::Null),
        "tensorrt_llm" => return (Engine::TensorRt, Value::Null),
        _ => {}
    }
    // A gateway may also forbid or redirect the routes that it does not know.
    let optional = |path| client.get(path).unwrap_or_default();
    let settings = optional("/props");
    let engine = if owner == "llamacpp" || settings["default_generation_settings"].is_object() {
        Engine::LlamaCpp
    } else if ["/model_info", "/get_model_info"]
        .into_iter()
        .any(|path| optional(path)["model_path"].is_string())
    {
        Engine::Sglang
    } else if optional("/api/version")["version"].is_string() && optional("/api/ps")["models"].is_array() {
        // Others imitate its list of models for the sake of its clients, but not that of the running ones.
        Engine::Ollama
    } else {
        Engine::Other
    };
    (engine, settings)
}
