//! What a model must be given, and must keep, so that its run can be compared with another one.

use std::collections::BTreeMap;
use std::path::Path;

use logitdiff_core::internal::{Batch, OwnState};
use logitdiff_core::{Result, Run};
use logitdiff_files::atomic::AtomicFile;
use logitdiff_files::formats::TensorWriter;

/// The default asks for the model's usual scores and nothing else.
#[derive(Clone, Default)]
pub struct Outputs {
    /// "logits", or the name of the hidden states or embeddings that stand in their place.
    pub(crate) scores: Option<String>,
    /// The names, of the scores or of activations, that are one vector for a whole sequence.
    pub(crate) pooled: Vec<String>,
    /// The paths of modules whose outputs are kept too.
    pub(crate) activations: Vec<String>,
    /// The other run's batches, whose inputs the model is given as they are.
    batches: Vec<Batch>,
    /// For each sequence, the request with pictures that it starts with.
    pub(crate) chat_requests: Vec<String>,
}

impl Outputs {
    pub(crate) fn after_chat_requests(chat_requests: Vec<String>) -> Self {
        Self {
            scores: Some("logits".to_owned()),
            chat_requests,
            ..Self::default()
        }
    }

    /// Those that `run` holds. `layer_map` gives that run's names for the model's own.
    pub(crate) fn like(run: &Run, layer_map: &BTreeMap<String, String>) -> Self {
        let (mut activations, mut pooled) = (Vec::new(), Vec::new());
        for (name, rows) in run.sequences.first().iter().flat_map(|sequence| &sequence.states) {
            if OwnState::of(name).is_none() {
                activations.push(name.clone());
            }
            if rows.rows() == 1 && !rows.follows_positions() {
                pooled.push(name.clone());
            }
        }
        for name in layer_map.keys() {
            let is_layer_number = name.parse::<usize>().is_ok();
            if !is_layer_number && OwnState::of(name).is_none() {
                activations.push(name.clone());
            }
        }

        let has_one_row_each = run.sequences.iter().all(|sequence| sequence.scores.rows() == 1);
        let (scores, scores_are_pooled) = match run.batches.first() {
            _ if !run.holds_vectors() => ("logits", false),
            Some(batch) => (batch.scores.as_str(), batch.is_pooled),
            None => ("embeddings", has_one_row_each),
        };
        if scores_are_pooled {
            pooled.push(scores.to_owned());
        }

        let has_all_inputs = run.batches.iter().all(|batch| !batch.inputs.is_empty());
        Self {
            scores: Some(scores.to_owned()),
            pooled,
            activations,
            batches: if has_all_inputs {
                run.batches.clone()
            } else {
                Vec::new()
            },
            chat_requests: Vec::new(),
        }
    }

    pub(crate) fn has_inputs(&self) -> bool {
        !self.batches.is_empty()
    }

    /// Writes the batches' inputs as safetensors, each under the name `NAME.BATCH`.
    pub(crate) fn write_inputs(&self, path: &Path) -> Result<()> {
        let (mut names, mut tensors) = (Vec::new(), Vec::new());
        for (index, batch) in self.batches.iter().enumerate() {
            for (name, tensor) in &batch.inputs {
                names.push(format!("{name}.{index}"));
                tensors.push(tensor);
            }
        }
        let mut file = AtomicFile::create(path)?;
        let mut writer = TensorWriter::new(&names, &BTreeMap::new());
        for (name, tensor) in names.iter().zip(tensors) {
            writer.append(&mut file, name, tensor, tensor.shape())?;
        }
        writer.finish(&mut file)?;
        file.commit()
    }
}

/// The value of the option `layers` with which a model keeps all of our own states that `run` holds.
pub fn layers_held_by(run: &Run) -> Option<&'static str> {
    let mut layers = None;
    for name in run.sequences.first()?.states.keys() {
        match OwnState::of(name) {
            Some(OwnState::Attention | OwnState::Mlp) => return Some("all"),
            Some(_) => layers = Some("blocks"),
            None => {}
        }
    }
    layers
}
