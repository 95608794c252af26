//! What a server says of itself, and the flags by which its engine would offer more.

use serde_json::Value;

use crate::servers::server::{Engine, Server};

pub struct Features {
    pub engine: &'static str,
    pub model: Option<String>,
    /// The most tokens that a sequence may have.
    pub context: Option<usize>,
    /// How many requests it runs at once, where they share one context.
    pub slots: Option<usize>,
    pub adapters: usize,
    /// Whether a route changes an adapter's scale for all clients.
    pub can_rescale_adapters: bool,
    pub speculates: bool,
    pub flags: Flags,
}

/// Each is empty where the engine has none, or is not known.
#[derive(Clone, Copy, Default)]
pub struct Flags {
    pub batches: &'static str,
    pub small_chunks: &'static str,
    pub cache: &'static str,
    pub cache_counts: &'static str,
    /// It has the cache serve tokens that follow a difference.
    pub reuse_after_a_gap: &'static str,
    pub adapters: &'static str,
    pub speculation: &'static str,
}

pub enum Adapter {
    Named(String),
    /// llama.cpp's, with the scale that it has for requests that give none.
    Numbered {
        id: u64,
        scale: f64,
    },
}

impl Features {
    pub(in crate::servers) fn of(server: &Server, adapters: usize) -> Self {
        let optional = |engine, path| match server.engine == engine {
            true => server.client.get(path).unwrap_or_default(),
            false => Value::Null,
        };
        let settings = optional(Engine::LlamaCpp, "/props");
        let drafts = settings["default_generation_settings"]["params"]["speculative.types"].as_str();
        let running = optional(Engine::Ollama, "/api/ps");
        let is_own = |card: &&Value| {
            let name = card["name"].as_str().unwrap_or_default();
            [name, name.trim_end_matches(":latest")].contains(&server.model.as_deref().unwrap_or_default())
        };
        let card = running["models"].as_array().and_then(|cards| cards.iter().find(is_own));
        let running_context = card.and_then(|card| card["context_length"].as_u64());
        Self {
            engine: server.engine_name(),
            model: server.model.clone(),
            context: server.context.or(running_context.map(|length| length as usize)),
            slots: settings["total_slots"].as_u64().map(|slots| slots as usize),
            adapters,
            can_rescale_adapters: server.engine == Engine::LlamaCpp && adapters > 0,
            speculates: drafts.is_some_and(|kinds| kinds.split(',').any(|kind| kind != "none")),
            flags: flags_of(server.engine),
        }
    }
}

/// `cards` is the server's list of models.
pub fn adapters_of(server: &Server, cards: &[Value]) -> Vec<Adapter> {
    let mut adapters = Vec::new();
    if server.engine == Engine::LlamaCpp {
        let listed = server.client.get("/lora-adapters").unwrap_or_default();
        for card in listed.as_array().into_iter().flatten() {
            if let (Some(id), Some(scale)) = (card["id"].as_u64(), card["scale"].as_f64()) {
                adapters.push(Adapter::Numbered { id, scale });
            }
        }
    }
    for card in cards {
        if server.model.is_some() && card["parent"].as_str() == server.model.as_deref() {
            adapters.extend(card["id"].as_str().map(|name| Adapter::Named(name.to_owned())));
        }
    }
    adapters
}

fn flags_of(engine: Engine) -> Flags {
    match engine {
        Engine::Vllm => Flags {
            batches: "--max-num-seqs",
            small_chunks: "--max-num-batched-tokens 256",
            cache: "--enable-prefix-caching",
            cache_counts: "--enable-prompt-tokens-details",
            reuse_after_a_gap: "",
            adapters: "--lora-modules",
            speculation: "--speculative-config",
        },
        Engine::Sglang => Flags {
            batches: "--max-running-requests",
            small_chunks: "--chunked-prefill-size 256 --enable-mixed-chunk",
            adapters: "--lora-paths",
            speculation: "--speculative-algorithm",
            ..Flags::default()
        },
        Engine::LlamaCpp => Flags {
            batches: "--parallel",
            small_chunks: "--batch-size 64",
            cache: "--cache-prompt",
            cache_counts: "",
            reuse_after_a_gap: "--cache-reuse",
            adapters: "--lora",
            speculation: "--spec-type",
        },
        Engine::Ollama => Flags {
            batches: "OLLAMA_NUM_PARALLEL",
            ..Flags::default()
        },
        Engine::TensorRt => Flags {
            batches: "--max_batch_size",
            small_chunks: "--enable_chunked_prefill --max_num_tokens 256",
            ..Flags::default()
        },
        Engine::Other => Flags::default(),
    }
}
