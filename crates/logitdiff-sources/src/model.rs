//! `hf:MODEL`, which the Python package records in a process of its own.

use std::fmt;
use std::path::Path;

use logitdiff_core::{Error, Precision, Result};
use serde::Serialize;
use serde_json::{Value, json};

use crate::cache::Cache;
use crate::imitation::Imitation;
use crate::input::Input;
use crate::observer::Observer;
use crate::prompts::{self, Task};
use crate::python::{Python, RECORDER, Worker};
use crate::scratch::scratch_folder;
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

/// The fields are those of the job that `python/logitdiff/_record` describes.
#[derive(Clone, Serialize)]
pub struct Model {
    #[serde(rename = "model")]
    pub name: String,
    pub precision: Option<String>,
    pub mode: Option<String>,
    /// For a baseline, the modes that the recorder may choose from.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(crate) modes: Vec<String>,
    pub layers: Option<String>,
    pub top_k: Option<usize>,
    /// A folder whose weights take the place of the model's own.
    pub weights: Option<String>,
    /// Where those weights came from.
    pub(crate) checkpoint: Option<String>,
    pub revision: Option<String>,
    device: Option<String>,
    pub adapter: Option<String>,
    pooling: Option<String>,
    trust_remote_code: bool,
    #[serde(flatten)]
    pub imitation: Imitation,
    pub(crate) cache: Option<Cache>,
    #[serde(skip)]
    pub(crate) python: Python,
}

impl Model {
    pub fn parse(source: &str, trust_remote_code: bool) -> Result<Self> {
        let (name, options) = SourceOptions::split(source, &OPTIONS)?;
        if name.is_empty() {
            return Err(Error::usage(
                "hf: names no model",
                "Write, for example, hf:HuggingFaceTB/SmolLM2-135M-Instruct.",
            ));
        }
        Ok(Self {
            name: name.into(),
            precision: options.text("precision").as_deref().map(short_precision),
            mode: options.text("mode"),
            layers: options.text("layers"),
            top_k: options.number("top_k", 0..=u32::MAX as usize)?,
            modes: Vec::new(),
            weights: None,
            checkpoint: None,
            revision: options.text("revision"),
            device: options.text("device"),
            adapter: options.text("adapter"),
            pooling: options.text("pooling"),
            trust_remote_code,
            imitation: Imitation::default(),
            cache: None,
            python: Python::default(),
        })
    }

    pub fn precision(&self) -> &str {
        self.precision.as_deref().unwrap_or("fp32")
    }

    /// What `tokenizer::load` takes for its tokenizer.
    pub fn tokenizer(&self) -> String {
        self.revision.as_ref().map_or_else(
            || self.name.clone(),
            |revision| format!("{},revision={revision}", self.name),
        )
    }

    /// The mode without its size.
    pub fn mode(&self) -> &str {
        self.mode
            .as_deref()
            .and_then(|mode| mode.split(':').next())
            .unwrap_or("eager")
    }

    /// Returns what the user should know about the run.
    pub fn record(&self, input: &Input, output: &Path, observer: &dyn Observer) -> Result<Vec<String>> {
        let prompts_file = if let Input::Prompts(file) = input { *file } else { None };
        let lengths = input
            .tasks()
            .map(|tasks| tasks.iter().map(|task| task.generated_from).collect::<Vec<_>>());
        let mut job = json!({"tokens": input.prompts(), "prompt_lengths": lengths});
        let folder = scratch_folder()?;
        let inputs = folder.path().join("inputs");
        if self.imitation.write_inputs(&inputs)? {
            job["inputs"] = unicode(&inputs)?.into();
        }
        let answer = self.run(&RECORDER, job, prompts_file, output, observer)?;
        let note = "Taken from the cache.";
        Ok(Vec::from_iter((answer["cached"] == true).then(|| note.to_owned())))
    }

    /// The prompts as this model's tokens. No weights are loaded.
    pub fn tokenize(&self, prompts_file: Option<&Path>, observer: &dyn Observer) -> Result<Vec<Task>> {
        let folder = scratch_folder()?;
        let path = folder.path().join("tokens.jsonl");
        self.run(&RECORDER, json!({"tokenize_only": true}), prompts_file, &path, observer)?;
        prompts::read(Some(&path))
    }

    /// The same for prompts that each are a user's message, after the chat template.
    pub(crate) fn tokenize_chats(&self, prompts_file: &Path, observer: &dyn Observer) -> Result<Vec<Task>> {
        let path = prompts_file.with_extension("tokens.jsonl");
        self.run(
            &RECORDER,
            json!({"tokenize_only": true, "chat": true}),
            Some(prompts_file),
            &path,
            observer,
        )?;
        prompts::read(Some(&path))
    }

    pub(crate) fn run(
        &self,
        worker: &Worker,
        mut job: Value,
        prompts_file: Option<&Path>,
        output: &Path,
        observer: &dyn Observer,
    ) -> Result<Value> {
        job["version"] = env!("CARGO_PKG_VERSION").into();
        job["output"] = unicode(output)?.into();
        if prompts_file.is_some() {
            job["prompts"] = prompts::read(prompts_file)?
                .iter()
                .map(|task| json!(task.prompt))
                .collect();
        }
        for (key, value) in json!(self).as_object().into_iter().flatten() {
            job[key] = value.clone();
        }
        self.python
            .run(worker, &job, observer)
            .map_err(|error| error.in_file(self))
    }
}

impl fmt::Display for Model {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "hf:{}", self.name)?;
        let options = [
            ("precision", &self.precision),
            ("mode", &self.mode),
            ("revision", &self.revision),
            ("adapter", &self.adapter),
        ];
        options
            .iter()
            .try_for_each(|(name, value)| value.iter().try_for_each(|value| write!(f, ",{name}={value}")))
    }
}

/// `bf16` for `torch.bfloat16`, and so on. A name that the judge does not know, such as `fp64`, is for the recorder.
fn short_precision(name: &str) -> String {
    name.parse::<Precision>()
        .map_or_else(|_| name.to_owned(), |precision| precision.to_string())
}

pub fn unicode(path: &Path) -> Result<&str> {
    path.to_str()
        .ok_or_else(|| Error::usage("the path is not valid Unicode", "Rename it.").in_file(path.display()))
}
