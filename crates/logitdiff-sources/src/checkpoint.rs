//! Checkpoints as sources of weights: to check one against another, and to run the reference's code on one.

use std::fs;
use std::path::{Path, PathBuf};

use logitdiff_core::internal::{CheckpointReport, Control};
use logitdiff_core::{Error, ErrorKind, Result};
use logitdiff_weights::{Checked, check_weights};
use serde_json::json;
use tempfile::TempDir;

use crate::hub;
use crate::model::{Model, unicode};
use crate::observer::Observer;
use crate::python::FETCHER;
use crate::scratch::scratch_folder;
use crate::source::refuse_missing_prefix;

/// A checkpoint's values in fp32, as a model that the reference's code can load for as long as this lives.
pub struct Dequantised {
    pub report: CheckpointReport,
    folder: TempDir,
}

/// Each side is a path or `hf:MODEL`.
pub fn check(reference: &Path, candidate: &Path, observer: &dyn Observer, control: Control) -> Result<Checked> {
    let (our_name, their_name) = (reference.display().to_string(), candidate.display().to_string());
    let (ours, theirs) = (local(reference, observer)?, local(candidate, observer)?);
    check_weights((&ours, &our_name), (&theirs, &their_name), control)
}

impl Dequantised {
    pub fn new(reference: &Model, checkpoint: &Path, observer: &dyn Observer) -> Result<Self> {
        let progress = |_, _| !observer.is_cancelled();
        let (ours, theirs) = (folder_of(reference, observer)?, local(checkpoint, observer)?);
        let names = (reference.to_string(), checkpoint.display().to_string());
        let control = Control {
            progress: Some(&progress),
            ..Control::default()
        };
        let checked = check_weights((&ours, &names.0), (&theirs, &names.1), control)?;
        let folder = scratch_folder()?;
        checked.export(folder.path())?;
        Ok(Self {
            report: checked.report.in_brief(),
            folder,
        })
    }

    pub fn folder(&self) -> Result<String> {
        unicode(self.folder.path()).map(str::to_owned)
    }
}

fn local(source: &Path, observer: &dyn Observer) -> Result<PathBuf> {
    match source.to_str().and_then(|text| text.strip_prefix("hf:")) {
        Some(model) => folder_of(&Model::parse(model, false)?, observer),
        None => refuse_missing_prefix(source).map(|()| source.to_owned()),
    }
}

/// A model that is not yet in the hub's cache is fetched by the hub's own library, so that it is kept only once.
fn folder_of(model: &Model, observer: &dyn Observer) -> Result<PathBuf> {
    if model.adapter.is_some() {
        return Err(Error::usage(
            "its adapter is not part of its weights",
            "Merge it, and give that model.",
        )
        .in_file(model));
    }
    if Path::new(&model.name).exists() {
        return Ok(model.name.clone().into());
    }
    if let Some(folder) = hub::snapshot(&model.name, model.revision.as_deref()).filter(|folder| is_whole(folder)) {
        return Ok(folder);
    }
    let scratch = scratch_folder()?;
    let answer = scratch.path().join("folder");
    model
        .run(&FETCHER, json!({}), None, &answer, observer)
        .map_err(|error| match error.kind() {
            ErrorKind::Source => Error::of_source(
                format!(
                    "it is not in the Hugging Face cache, and could not be fetched: {}",
                    error.cause()
                ),
                format!("Run `hf download {}`, or give the model's folder.", model.name),
            )
            .in_file(model),
            _ => error,
        })?;
    fs::read_to_string(answer)
        .map(PathBuf::from)
        .map_err(|error| Error::io(error.to_string(), "Check TMPDIR."))
}

/// Whether a snapshot has its settings and all of its weights.
fn is_whole(folder: &Path) -> bool {
    let shards_are_there = |index: Vec<u8>| {
        let index: serde_json::Value = serde_json::from_slice(&index).unwrap_or_default();
        let is_there = |shard: &serde_json::Value| shard.as_str().is_some_and(|shard| folder.join(shard).exists());
        index["weight_map"]
            .as_object()
            .is_some_and(|shards| shards.values().all(is_there))
    };
    let has_weights = |name: &&str| {
        folder.join(name).exists() || fs::read(folder.join(format!("{name}.index.json"))).is_ok_and(shards_are_there)
    };
    folder.join("config.json").exists() && ["model.safetensors", "pytorch_model.bin"].iter().any(has_weights)
}
