//! The candidate's checkpoint in a comparison: it is checked, and then the reference's code runs on it.

use std::path::{Path, PathBuf};

use logitdiff_core::internal::{CheckpointReport, Control};
use logitdiff_core::{Error, Options, Precision, Result, Run, compare};
use logitdiff_files::{Flag, message};
use logitdiff_weights::{check_weights, files_of};

use crate::scorer::{Request, RunOptions, Scorer, Weights};
use crate::source::{Context, Source, refuse_missing_prefix};

pub struct Checkpoint {
    report: CheckpointReport,
    weights: Weights,
}

impl Checkpoint {
    pub fn check(path: &Path, reference: &Source, context: &Context) -> Result<Self> {
        let Some(model) = reference.model() else {
            let cause = message!(
                "{} runs the reference's code on other weights, so the reference must be a model",
                Flag::named("checkpoint")
            );
            return Err(Error::usage(cause, "Give it as hf:MODEL."));
        };
        let (original, copy) = (model.weights_folder()?, weights_path(path, context)?);
        let progress = context.observer.progress("comparing weights");
        let control = Control {
            progress: Some(&*progress),
            ..Control::default()
        };
        let checked = check_weights(
            (&original, &model.name()),
            (&copy, &path.display().to_string()),
            control,
        )?;
        checked.can_be_run?;
        Ok(Self {
            report: checked.report.in_brief(),
            weights: Weights {
                origins: files_of(&copy),
                path: copy,
                original,
            },
        })
    }

    pub fn weights(&self) -> Weights {
        self.weights.clone()
    }

    /// The cost is how far `on_checkpoint`, the answer to `request`, lies from the same run on the model's own weights.
    pub fn report_with_cost(
        &self,
        model: &dyn Scorer,
        request: &Request,
        on_checkpoint: &Run,
    ) -> Result<CheckpointReport> {
        let on_own_weights = RunOptions {
            weights: None,
            layers: None,
            ..request.options.clone()
        };
        let original = model
            .score(&Request {
                options: &on_own_weights,
                ..*request
            })?
            .required(model)?
            .run;
        let mut options = Options::default();
        options.precision = Some(Precision::Int4);
        // Weights that give nothing but NaN have no cost to state, and their own finding says so.
        Ok(match compare(&original, on_checkpoint, &[], &options) {
            Ok(cost) => self.report.clone().with_cost(cost.metrics()),
            Err(_) => self.report.clone(),
        })
    }
}

/// Where the weights of `source`, a path or `hf:MODEL`, lie on this machine.
pub fn weights_path(source: &Path, context: &Context) -> Result<PathBuf> {
    if let Some(model) = source.to_str().unwrap_or_default().strip_prefix("hf:") {
        return context.model(model)?.weights_folder();
    }
    refuse_missing_prefix(source)?;
    Ok(source.to_owned())
}
