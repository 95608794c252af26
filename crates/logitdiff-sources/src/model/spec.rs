//! Which model the user means, and how it is to be run: `hf:MODEL` with its options, or a module in Python's memory.

use logitdiff_core::{Error, Precision, Result};

use super::protocol::Model;
use crate::scorer::RunOptions;
use crate::source_options::SourceOptions;

const OPTIONS: [&str; 8] = [
    "precision",
    "mode",
    "layers",
    "revision",
    "device",
    "adapter",
    "top_k",
    "pooling",
];

pub struct Spec {
    pub model: Model,
    pub options: RunOptions,
    pub pooling: Option<String>,
    /// What `tokenizer::load` takes for its tokenizer, if it has one.
    pub tokenizer: Option<String>,
}

/// A torch module that the worker holds already, because it runs in the user's own process.
pub struct LiveModel {
    /// Its place in the worker's list of modules.
    pub index: usize,
    pub name: String,
    /// The name or folder that it was loaded from, if it says.
    pub tokenizer: Option<String>,
    /// Whether it runs in the dtype and with the attention that it has. Otherwise it runs as `hf:MODEL` would.
    pub runs_as_given: bool,
}

/// The precision and the mode that leave a live module as it is.
const AS_GIVEN: &str = "as-given";

impl Spec {
    /// `source` is what follows `hf:`.
    pub fn parse(source: &str, trust_remote_code: bool) -> Result<Self> {
        let (name, options) = SourceOptions::split(source, &OPTIONS)?;
        if name.is_empty() {
            let next_step = "Write, for example, hf:HuggingFaceTB/SmolLM2-135M-Instruct.";
            return Err(Error::usage("hf: names no model", next_step));
        }
        let revision = options.text("revision");
        let tokenizer = match &revision {
            Some(revision) => format!("{name},revision={revision}"),
            None => name.to_owned(),
        };
        Ok(Self {
            model: Model {
                name: name.into(),
                revision,
                device: options.text("device"),
                adapter: options.text("adapter"),
                trust_remote_code,
                ..Model::default()
            },
            options: RunOptions {
                precision: options.text("precision").as_deref().map(short_precision),
                mode: options.text("mode"),
                layers: options.text("layers"),
                top_k: options.number("top_k", 0..=u32::MAX as usize)?,
                ..RunOptions::default()
            },
            pooling: options.text("pooling"),
            tokenizer: Some(tokenizer),
        })
    }

    pub fn of_live(live: LiveModel) -> Self {
        let as_given = live.runs_as_given.then(|| AS_GIVEN.to_owned());
        Self {
            model: Model {
                name: live.name,
                live_index: Some(live.index),
                ..Model::default()
            },
            options: RunOptions {
                precision: as_given.clone(),
                mode: as_given,
                ..RunOptions::default()
            },
            pooling: None,
            tokenizer: live.tokenizer,
        }
    }

    /// The name of a run that was made with `options`. For an `hf:` model, it is a source that gives that run again.
    pub fn name_with(&self, options: &RunOptions) -> String {
        let is_live = self.model.live_index.is_some();
        let mut name = format!("{}{}", if is_live { "" } else { "hf:" }, self.model.name);
        let shown = [
            ("precision", &options.precision),
            ("mode", &options.mode),
            ("revision", &self.model.revision),
            ("adapter", &self.model.adapter),
        ];
        for (option, value) in shown {
            if let Some(value) = value
                && value != AS_GIVEN
            {
                name += &format!(",{option}={value}");
            }
        }
        name
    }
}

/// `bf16` for `torch.bfloat16`, and so on. A name that the judge does not know, such as `fp64`, is for the worker.
fn short_precision(name: &str) -> String {
    match name.parse::<Precision>() {
        Ok(precision) => precision.to_string(),
        Err(_) => name.to_owned(),
    }
}
