//! A transformers model as a [`Scorer`]: it turns each request into one for the worker.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use logitdiff_core::{Error, ErrorKind, Result, Run};
use serde::de::DeserializeOwned;

use super::cache::Cache;
use super::protocol::{self, Fetched, Recorded, Searched, Tokenized, WorkerRequest};
use super::spec::{LiveModel, Spec};
use super::worker::{self, Worker, unreadable_answer};
use crate::hub;
use crate::prompts::Prompt;
use crate::scorer::{
    Abilities, Answer, Found, PromptForm, Request, RunOptions, Scored, Scorer, SearchRequest, Weights, WithNext,
    tokenized,
};
use crate::scratch::{RunFile, scratch_folder};

pub struct ModelScorer {
    spec: Spec,
    worker: Arc<dyn Worker>,
}

impl ModelScorer {
    /// `source` is what follows `hf:`.
    pub(crate) fn parse(
        source: &str,
        trust_remote_code: bool,
        memory: Option<u64>,
        worker: Arc<dyn Worker>,
    ) -> Result<Self> {
        let mut spec = Spec::parse(source, trust_remote_code)?;
        spec.model.memory = memory;
        Ok(Self { spec, worker })
    }

    pub fn live(model: LiveModel, worker: Arc<dyn Worker>) -> Self {
        let spec = Spec::of_live(model);
        Self { spec, worker }
    }

    fn is_live(&self) -> bool {
        self.spec.model.live_index.is_some()
    }

    fn ask<Reply: DeserializeOwned>(&self, request: WorkerRequest, candidate: Option<&Run>) -> Result<Answer<Reply>> {
        worker::ask(self.worker.as_ref(), &request, candidate).map_err(|error| error.in_file(self.name()))
    }

    fn model_with(&self, weights: Option<&Weights>) -> Result<protocol::Model> {
        let mut model = self.spec.model.clone();
        if let Some(weights) = weights {
            model.weights = Some(protocol::Weights {
                path: unicode(&weights.path)?,
                original: unicode(&weights.original)?,
                origins: weights.origins.iter().map(|file| file.display().to_string()).collect(),
            });
        }
        Ok(model)
    }

    /// No file says what a live module holds, so its runs are never cached.
    fn cache(&self) -> Result<Option<Cache>> {
        if self.is_live() {
            Ok(None)
        } else {
            Cache::from_environment()
        }
    }

    fn write_run(
        &self,
        request: &Request,
        output: &Path,
        next: Option<protocol::NextRun>,
        replace_cached: bool,
    ) -> Result<Answer<Recorded>> {
        let Request { options, outputs, .. } = *request;
        let sequences = tokenized(request.sequences, self)?;
        let mut inputs = protocol::Inputs {
            tokens: Vec::new(),
            prompt_lengths: Vec::new(),
            tensors_file: None,
            chat_requests: outputs.chat_requests.clone(),
        };
        for task in &sequences.tasks {
            inputs.tokens.push(task.prompt.ids().unwrap_or_default().to_vec());
            inputs.prompt_lengths.push(task.generated_from);
        }
        let scratch = scratch_folder()?;
        if outputs.has_inputs() {
            let path = scratch.path().join("inputs");
            outputs.write_inputs(&path)?;
            inputs.tensors_file = Some(unicode(&path)?);
        }
        let score = protocol::Score {
            model: self.model_with(options.weights.as_ref())?,
            inputs,
            arithmetic: arithmetic_of(options),
            outputs: protocol::Outputs {
                scores: outputs.scores.clone(),
                pooled: outputs.pooled.clone(),
                pooling: self.spec.pooling.clone(),
                activations: outputs.activations.clone(),
                layers: options.layers.clone(),
                top_k: options.top_k,
            },
            file: unicode(output)?,
            cache: if options.may_be_cached { self.cache()? } else { None },
            replace_cached,
            progress: self.cache()?,
            next,
        };
        self.ask(WorkerRequest::Score(score), None)
    }

    fn write_and_open(&self, request: &Request, next: Option<&RunOptions>, replace_cached: bool) -> Result<WithNext> {
        let (file, next_file) = (RunFile::temporary()?, RunFile::temporary()?);
        let next_path = unicode(next_file.path())?;
        let next_run = next.map(|options| protocol::NextRun {
            arithmetic: arithmetic_of(options),
            file: next_path,
        });
        let recorded = match self.write_run(request, file.path(), next_run, replace_cached)? {
            Answer::Given(recorded) => recorded,
            Answer::Declined(reason) => return Ok((Answer::Declined(reason), None)),
        };
        let notes = Vec::from_iter(recorded.from_cache.then(|| "Taken from the cache.".to_owned()));
        let scored = match Scored::open(file, self.spec.name_with(request.options), notes) {
            Err(_) if recorded.from_cache && !replace_cached => return self.write_and_open(request, next, true),
            opened => opened?,
        };
        let open_next = |options| Scored::open(next_file, self.spec.name_with(options), Vec::new());
        let next = next.filter(|_| recorded.has_next).map(open_next).transpose()?;
        Ok((Answer::Given(scored), next))
    }

    /// A twin holds prompts that reach all of its features.
    fn own_prompts(&self) -> Option<PathBuf> {
        let folder = Path::new(&self.spec.model.name);
        (!self.is_live() && folder.join("twin.json").is_file()).then(|| folder.join("prompts.json"))
    }

    /// The hub's own library fetches it, so that it is kept only once.
    fn fetch(&self) -> Result<PathBuf> {
        let model = self.spec.model.clone();
        match self.ask::<Fetched>(WorkerRequest::Fetch(protocol::Fetch { model }), None) {
            Ok(answer) => Ok(answer.required(self)?.folder.into()),
            Err(error) if error.kind() == ErrorKind::Source => {
                let cause = format!(
                    "it is not in the Hugging Face cache, and could not be fetched: {}",
                    error.cause()
                );
                let next_step = format!(
                    "Run `hf download {}`, or give the model's folder.",
                    self.spec.model.name
                );
                Err(Error::of_source(cause, next_step).in_file(self.name()))
            }
            Err(error) => Err(error),
        }
    }
}

impl Scorer for ModelScorer {
    fn name(&self) -> String {
        self.spec.name_with(&self.spec.options)
    }

    fn abilities(&self) -> Abilities {
        Abilities {
            generates: false,
            is_model: true,
            tokenizer: self.spec.tokenizer.clone(),
            prompts: self.own_prompts(),
        }
    }

    fn own_options(&self) -> RunOptions {
        self.spec.options.clone()
    }

    fn score(&self, request: &Request) -> Result<Answer<Scored>> {
        Ok(self.write_and_open(request, None, false)?.0)
    }

    fn score_with_next(&self, request: &Request, next: Option<&RunOptions>) -> Result<WithNext> {
        self.write_and_open(request, next, false)
    }

    fn record(&self, request: &Request, output: &Path) -> Result<Answer<Vec<String>>> {
        self.write_run(request, output, None, false)?.required(self)?;
        Ok(Answer::Given(Vec::new()))
    }

    fn tokenize(&self, prompts: &[Prompt], form: PromptForm) -> Result<Vec<Vec<u32>>> {
        if self.spec.tokenizer.is_none() {
            let cause = "it names no tokenizer, and no other side says which tokens to score";
            return Err(Error::usage(cause, "Give the tokens as input_ids=.").in_file(self.name()));
        }
        let tokenize = protocol::Tokenize {
            model: self.spec.model.clone(),
            prompts: prompts.to_vec(),
            cut_to_context: matches!(form, PromptForm::CutToContext | PromptForm::WithALongOne),
            adds_a_long_one: form == PromptForm::WithALongOne,
            as_chat: form == PromptForm::Chat,
            cache: self.cache()?,
        };
        let answer = self.ask::<Tokenized>(WorkerRequest::Tokenize(tokenize), None)?;
        Ok(answer.required(self)?.tokens)
    }

    fn weights_folder(&self) -> Result<PathBuf> {
        let model = &self.spec.model;
        if self.is_live() {
            let cause = "a checkpoint cannot be loaded into a live module";
            return Err(Error::usage(cause, "Give the model as \"hf:MODEL\".").in_file(self.name()));
        }
        if model.adapter.is_some() {
            let cause = "its adapter is not part of its weights";
            return Err(Error::usage(cause, "Merge it, and give that model.").in_file(self.name()));
        }
        if Path::new(&model.name).exists() {
            return Ok(model.name.clone().into());
        }
        match hub::snapshot(&model.name, model.revision.as_deref()) {
            Some(folder) if has_all_weights(&folder) => Ok(folder),
            _ => self.fetch(),
        }
    }

    fn search(&self, request: &SearchRequest) -> Result<Answer<Found>> {
        let replayed_file = RunFile::temporary()?;
        let search = protocol::Search {
            model: self.model_with(request.weights)?,
            model_name: self.name(),
            comparison: protocol::Comparison {
                candidate_name: request.candidate.name.clone(),
                candidate_file: request.candidate_file.map(unicode).transpose()?,
                can_be_asked: request.can_be_asked,
                trusted_files: request
                    .trusted_files
                    .iter()
                    .map(|file| unicode(file.path()))
                    .collect::<Result<_>>()?,
                options: serde_json::json!(request.options).to_string(),
                precision: request.precision.clone(),
                report: request.report.to_json(),
            },
            budget_seconds: request.budget_seconds,
            replayed_file: unicode(replayed_file.path())?,
        };
        let searched: Searched = match self.ask(WorkerRequest::Search(search), Some(request.candidate))? {
            Answer::Given(searched) => searched,
            Answer::Declined(reason) => return Ok(Answer::Declined(reason)),
        };
        let diagnosis = serde_json::from_str(&searched.diagnosis).map_err(unreadable_answer)?;
        let mut replayed = None;
        if searched.has_replayed {
            let path = replayed_file.path();
            let unreadable =
                |error: std::io::Error| Error::io(error.to_string(), "Check TMPDIR.").in_file(path.display());
            replayed = Some(fs::read(path).map_err(unreadable)?);
        }
        Ok(Answer::Given(Found {
            diagnosis,
            replayed,
            probes: searched.probes,
        }))
    }
}

fn arithmetic_of(options: &RunOptions) -> protocol::Arithmetic {
    protocol::Arithmetic {
        precision: options.precision().to_owned(),
        mode: options.mode().to_owned(),
        baseline_modes: options.baseline_modes.clone(),
    }
}

fn unicode(path: &Path) -> Result<String> {
    match path.to_str() {
        Some(text) => Ok(text.to_owned()),
        None => Err(Error::usage("the path is not valid Unicode", "Rename it.").in_file(path.display())),
    }
}

/// A snapshot in the hub's cache may hold only some of a model's files.
fn has_all_weights(snapshot: &Path) -> bool {
    let has_weights = |name: &str| snapshot.join(name).exists() || has_all_shards(snapshot, name);
    snapshot.join("config.json").exists() && (has_weights("model.safetensors") || has_weights("pytorch_model.bin"))
}

fn has_all_shards(snapshot: &Path, name: &str) -> bool {
    let index = fs::read(snapshot.join(format!("{name}.index.json"))).unwrap_or_default();
    let index: serde_json::Value = serde_json::from_slice(&index).unwrap_or_default();
    let Some(shards) = index["weight_map"].as_object() else {
        return false;
    };
    shards
        .values()
        .all(|shard| shard.as_str().is_some_and(|shard| snapshot.join(shard).exists()))
}
