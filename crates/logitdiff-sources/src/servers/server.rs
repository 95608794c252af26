//! What a server is, and what it serves.

use std::sync::Arc;

use logitdiff_core::{Error, Result};
use serde_json::Value;

use super::address::Address;
use super::client::Client;
use crate::observer::Observer;

pub const COMPLETIONS: &str = "/v1/completions";

/// A server that has answered.
pub struct Server {
    pub(super) address: Address,
    pub(super) client: Client,
    pub(super) engine: Engine,
    pub(super) model: Option<String>,
    /// The most tokens that a sequence may have, where the server says.
    pub(super) context: Option<usize>,
    pub(super) observer: Arc<dyn Observer>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Engine {
    Vllm,
    Sglang,
    LlamaCpp,
    Other,
}

impl Server {
    /// Asks the server what it is and what it serves.
    pub fn connect(address: &Address, observer: &Arc<dyn Observer>) -> Result<Self> {
        let client = Client::new(address, observer)?;
        let listing = client.get("/v1/models")?;
        let models = listing["data"].as_array().map_or(&[][..], Vec::as_slice);
        let card = choose_model(address, models)?;
        let (engine, settings) = recognise(&client, card);
        let context = [&card["max_model_len"], &settings["default_generation_settings"]["n_ctx"]];
        Ok(Self {
            address: address.clone(),
            model: address.model.clone().or_else(|| card["id"].as_str().map(str::to_owned)),
            context: context
                .into_iter()
                .find_map(Value::as_u64)
                .map(|length| length as usize)
                .filter(|&length| length > 0),
            client,
            engine,
            observer: Arc::clone(observer),
        })
    }

    /// A request's body, with the model's name.
    pub(super) fn request(&self, mut body: Value) -> Value {
        if let Some(model) = &self.model {
            body["model"] = model.as_str().into();
        }
        body
    }

    pub(super) fn engine_name(&self) -> &'static str {
        match self.engine {
            Engine::Vllm => "vLLM",
            Engine::Sglang => "SGLang",
            Engine::LlamaCpp => "llama.cpp",
            Engine::Other => "an OpenAI-compatible server",
        }
    }
}

/// The entry of `/v1/models` that is meant, or null if there is none.
fn choose_model<'a>(address: &Address, models: &'a [Value]) -> Result<&'a Value> {
    if let Some(name) = &address.model {
        return Ok(models.iter().find(|card| card["id"] == **name).unwrap_or(&Value::Null));
    }
    match models {
        [] => Ok(&Value::Null),
        // vLLM lists a model once for each of its aliases.
        [first, others @ ..] if others.iter().all(|card| card["root"].is_string() && card["root"] == first["root"]) => {
            Ok(first)
        }
        _ => {
            let names: Vec<String> =
                models.iter().take(10).map(|card| format!("{:?}", card["id"].as_str().unwrap_or_default())).collect();
            let cause = format!("the server has {} models, among them {}", models.len(), names.join(", "));
            Err(Error::usage(cause, "Choose one by adding ,model=NAME to the URL.").in_file(&address.root))
        }
    }
}

/// The engine, and llama.cpp's settings. A gateway may rewrite the list of models, so own routes are tried too.
fn recognise(client: &Client, card: &Value) -> (Engine, Value) {
    let owner = card["owned_by"].as_str().unwrap_or_default();
    match owner {
        "vllm" => return (Engine::Vllm, Value::Null),
        "sglang" => return (Engine::Sglang, Value::Null),
        _ => {}
    }
    // A gateway may also forbid or redirect the routes that it does not know.
    let optional = |path| client.get(path).unwrap_or_default();
    let settings = optional("/props");
    let engine = if owner == "llamacpp" || settings["default_generation_settings"].is_object() {
        Engine::LlamaCpp
    } else if optional("/get_model_info")["model_path"].is_string() {
        Engine::Sglang
    } else {
        Engine::Other
    };
    (engine, settings)
}
