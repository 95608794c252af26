//! What a model must be given, and must keep, to make a run like another one.

use std::collections::BTreeMap;
use std::path::Path;

use logitdiff_core::internal::Batch;
use logitdiff_core::{Result, Run};
use logitdiff_files::atomic::AtomicFile;
use logitdiff_files::formats::TensorWriter;
use serde::Serialize;

/// The fields are those of the job that `python/logitdiff/_record` describes.
#[derive(Clone, Default, Serialize)]
pub struct Imitation {
    scores: Option<String>,
    pooled: Vec<String>,
    activations: Vec<String>,
    #[serde(skip)]
    batches: Vec<Batch>,
}

impl Imitation {
    /// `layer_map` gives the other run's names for the model's own.
    pub fn of(run: &Run, layer_map: &BTreeMap<String, String>) -> Self {
        let held = run
            .sequences
            .first()
            .into_iter()
            .flat_map(|sequence| sequence.states.keys());
        let mut activations: Vec<String> = held.filter(|name| depth_of(name).is_none()).cloned().collect();
        let is_own_name = |name: &&String| name.parse::<usize>().is_err() && depth_of(name).is_none();
        activations.extend(layer_map.keys().filter(is_own_name).cloned());

        let has_one_row_each = run.sequences.iter().all(|sequence| sequence.scores.rows() == 1);
        let (scores, is_pooled) = match run.batches.first() {
            _ if !run.holds_vectors() => ("logits", false),
            Some(batch) => (batch.scores.as_str(), batch.is_pooled),
            None => ("embeddings", has_one_row_each),
        };
        let states = run.sequences.first().into_iter().flat_map(|sequence| &sequence.states);
        let vectors = states.filter(|(_, rows)| rows.rows() == 1 && !rows.follows_positions());
        let pooled = vectors
            .map(|(name, _)| name.clone())
            .chain(is_pooled.then(|| scores.to_owned()))
            .collect();
        let has_all_inputs = run.batches.iter().all(|batch| !batch.inputs.is_empty());
        let batches = if has_all_inputs {
            run.batches.clone()
        } else {
            Vec::new()
        };
        Self {
            scores: Some(scores.to_owned()),
            pooled,
            activations,
            batches,
        }
    }

    /// Writes the batches' inputs as `NAME.BATCH`, and says whether there were any.
    pub fn write_inputs(&self, path: &Path) -> Result<bool> {
        let mut inputs = Vec::new();
        for (index, batch) in self.batches.iter().enumerate() {
            inputs.extend(
                batch
                    .inputs
                    .iter()
                    .map(|(name, tensor)| (format!("{name}.{index}"), tensor)),
            );
        }
        if inputs.is_empty() {
            return Ok(false);
        }
        let names: Vec<String> = inputs.iter().map(|(name, _)| name.clone()).collect();
        let (mut file, mut writer) = (AtomicFile::create(path)?, TensorWriter::new(&names, &BTreeMap::new()));
        for (name, tensor) in inputs {
            writer.append(&mut file, &name, tensor, tensor.shape())?;
        }
        writer.finish(&mut file)?;
        file.commit().map(|()| true)
    }
}

/// The `layers` option that records the state `name`, if it has one of our own names.
pub fn depth_of(name: &str) -> Option<&'static str> {
    match name.split('.').collect::<Vec<_>>()[..] {
        ["layers" | "routers" | "gates", _] => Some("blocks"),
        ["layers", _, "attention" | "mlp"] => Some("all"),
        _ => None,
    }
}
