//! What the worker is asked, and what it answers.
//!
//! A request is one line of JSON, such as `{"version": "0.1.0", "request": {"fetch": {"model": ...}}}`. The answer is
//! one line too: `{"ok": REPLY}`, `{"declined": "REASON"}` or `{"error": {"cause": ..., "next_step": ...}}`.
//!
//! These types, and those of the chat crate's `library`, are the only definition.
//! The worker's `_protocol.py` is written from them by the test in `python_types`.

use logitdiff_chat::library::{Decode, Draw, Encode, Process, Render};
use serde::{Deserialize, Serialize};

use super::cache::Cache;
use crate::prompts::Prompt;

#[derive(Serialize)]
#[serde(rename_all = "snake_case")]
#[allow(clippy::large_enum_variant, reason = "there is one request at a time")]
pub enum WorkerRequest {
    Tokenize(Tokenize),
    Score(Score),
    Fetch(Fetch),
    Search(Search),
    FetchSettings(FetchSettings),
    Encode(Encode),
    Decode(Decode),
    Render(Render),
    Draw(Draw),
    Process(Process),
    Twin(Twin),
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum WorkerAnswer<Reply> {
    Ok(Reply),
    Declined(String),
    Error { cause: String, next_step: String },
}

/// Which model is meant.
#[derive(Clone, Default, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Model {
    /// A name on the Hugging Face hub, or a folder.
    pub name: String,
    /// For a module that the worker was given, its place among those. Nothing is loaded then.
    pub live_index: Option<usize>,
    /// A branch, tag or commit on the hub.
    pub revision: Option<String>,
    /// "cpu", "cuda:1", or "auto" to spread it over devices. By default "cuda" if there is one.
    pub device: Option<String>,
    /// The name or folder of a LoRA adapter.
    pub adapter: Option<String>,
    pub trust_remote_code: bool,
    pub weights: Option<Weights>,
    /// The most bytes that the command and the worker may hold together. By default it is what is free.
    pub memory: Option<u64>,
}

/// A checkpoint that is decoded in place of the model's own weights.
#[derive(Clone, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Weights {
    pub path: String,
    /// The folder of the model's own.
    pub original: String,
    /// All files that it consists of.
    pub origins: Vec<String>,
}

/// Asks for the token ids of prompts. No weights are loaded.
#[derive(Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Tokenize {
    pub model: Model,
    pub prompts: Vec<Prompt>,
    pub cut_to_context: bool,
    /// Adds one that is made of the others, and passes each length at which the model changes its ways.
    pub adds_a_long_one: bool,
    /// Takes each prompt as a user's message, and applies the chat template.
    pub as_chat: bool,
    pub cache: Option<Cache>,
}

/// The reply to `Tokenize`.
#[derive(Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Tokenized {
    pub tokens: Vec<Vec<u32>>,
}

/// Asks for a run. It is declined only where there are `baseline_modes`, and none of them is sound.
#[derive(Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Score {
    pub model: Model,
    pub inputs: Inputs,
    pub arithmetic: Arithmetic,
    pub outputs: Outputs,
    /// The file to write. It appears whole or not at all.
    pub file: String,
    /// Where to look for the run first, and to keep it.
    pub cache: Option<Cache>,
    /// Makes the run again even if the cache has it, because that entry has proved damaged.
    pub replace_cached: bool,
    /// Where a streamed model keeps its finished blocks, so that it can go on after an interruption.
    pub progress: Option<Cache>,
    pub next: Option<NextRun>,
}

/// A run of the same inputs that will probably be wanted next. A streamed model makes it in the same reading.
#[derive(Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct NextRun {
    pub arithmetic: Arithmetic,
    pub file: String,
}

/// What the model reads.
#[derive(Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Inputs {
    pub tokens: Vec<Vec<u32>>,
    /// For each sequence, the index of its first generated token. The mode decode prefills that many.
    pub prompt_lengths: Vec<Option<usize>>,
    /// A safetensors file of another run's tensors, as NAME.BATCH. The model gets those that it has arguments for.
    pub tensors_file: Option<String>,
    /// For each sequence, the request to a chat route that it starts with. The model's processor reads its pictures.
    pub chat_requests: Vec<String>,
}

/// How the model computes.
#[derive(Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Arithmetic {
    /// "fp32", "bf16", "fp16" or "fp64". With `weights` also "int8" or "fp8", to which the activations are rounded.
    pub precision: String,
    /// Such as "eager" or "chunked:24".
    pub mode: String,
    /// If there are any, they replace `mode`: the worker takes one that computes the model's own function.
    pub baseline_modes: Vec<String>,
}

/// What is kept of the model's work.
#[derive(Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Outputs {
    /// "logits", or the name of hidden states or embeddings. By default the model's own.
    pub scores: Option<String>,
    /// The names, of the scores or of activations, that stand for one vector of a whole sequence.
    pub pooled: Vec<String>,
    /// How to get that vector: "mean", "cls", "last" or "max", with ":unit" for a length of 1.
    pub pooling: Option<String>,
    /// The paths of modules whose outputs are kept too, where the model has them. `*` is any number.
    pub activations: Vec<String>,
    /// "blocks", with the routers and gates of a mixture of experts, or "all", with attention and the MLP too.
    pub layers: Option<String>,
    /// Writes JSON Lines with this many logprobs of each position, in place of safetensors with all logits.
    pub top_k: Option<usize>,
}

/// The reply to `Score`.
#[derive(Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Recorded {
    pub from_cache: bool,
    /// Whether the file of `next` was written too.
    pub has_next: bool,
}

/// Asks for a model's weights and settings to be put into the Hugging Face cache. It needs no torch.
#[derive(Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Fetch {
    pub model: Model,
}

/// Asks for some of a model's small files to be put into the Hugging Face cache.
#[derive(Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct FetchSettings {
    pub model: Model,
    pub patterns: Vec<String>,
}

/// Asks for a twin of a model. No weights are fetched, and the reply is the text of its `twin.json`.
#[derive(Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Twin {
    pub model: Model,
    /// What `twin.json` calls the model.
    pub name: String,
    /// An empty folder to fill.
    pub folder: String,
    pub seed: u32,
}

/// The reply to `Encode` and `Process`.
#[derive(Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Ids {
    pub ids: Vec<u32>,
}

/// The reply to `Decode`, `Render`, `Draw` and `Twin`.
#[derive(Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Text {
    pub text: String,
}

/// The reply to `Fetch` and `FetchSettings`.
#[derive(Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Fetched {
    pub folder: String,
}

/// Asks for the cause of a failed comparison. It is declined where no mistake can be replayed in the precision.
#[derive(Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Search {
    pub model: Model,
    /// What reports call the model.
    pub model_name: String,
    pub comparison: Comparison,
    pub budget_seconds: f64,
    /// Where to write the measurements of the comparison with the mistakes replayed, if any are named.
    pub replayed_file: String,
}

/// What the comparison has shown.
#[derive(Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Comparison {
    pub candidate_name: String,
    /// A worker in the caller's own process is handed the run itself, which may have no file.
    pub candidate_file: Option<String>,
    /// Whether the candidate can score further sequences.
    pub can_be_asked: bool,
    /// The files of the reference and its baseline, which save a streamed model a reading of its weights.
    pub trusted_files: Vec<String>,
    /// The options of the comparison, as JSON.
    pub options: String,
    /// The precision of its baseline, unless nothing says what that should be.
    pub precision: Option<String>,
    /// Its report, as JSON.
    pub report: String,
}

/// The reply to `Search`.
#[derive(Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Searched {
    /// The report's `diagnosis`, as JSON.
    pub diagnosis: String,
    pub has_replayed: bool,
    /// Sequences on which the candidate would tell apart the mistakes that fit equally.
    pub probes: Vec<Vec<u32>>,
}

impl WorkerRequest {
    pub fn to_line(&self) -> String {
        let envelope = serde_json::json!({"version": env!("CARGO_PKG_VERSION"), "request": self});
        format!("{envelope}\n")
    }

    /// Whether it must go to the worker in the caller's own process, which alone has the module or the candidate.
    pub fn needs_callers_memory(&self) -> bool {
        match self {
            Self::Score(score) => score.model.live_index.is_some(),
            Self::Search(_) => true,
            _ => false,
        }
    }
}
