//! `logitdiff rollouts`

use std::path::PathBuf;

use logitdiff_core::internal::Control;
use logitdiff_core::{Precision, Result};
use logitdiff_rollouts::{Dump, Keys, RolloutOptions, rollouts};
use logitdiff_sources::{Input, tokenizer};

use crate::output;
use crate::report_flags::ReportFlags;

const OTHER_LAYOUTS: &str = "Other layouts than those of verl, TRL, NeMo-RL, prime-rl, slime, miles and SkyRL";

#[derive(clap::Args)]
#[command(after_help = "Exit codes: 0 identical or noise, 1 diverged, 2 bad usage or input, 3 inconclusive.")]
pub struct Arguments {
    /// A trainer's dump of one batch, or a folder with a job's steps
    #[arg(value_name = "FILE|FOLDER")]
    dump: PathBuf,
    /// A step that is known to be good. Its error is the noise floor [default: a folder's earlier steps]
    #[arg(long, value_name = "FILE")]
    baseline: Vec<PathBuf>,
    /// The sampler's arithmetic, which sets how loud a healthy job may be [default: bf16]
    #[arg(long)]
    precision: Option<Precision>,
    /// Show tokens as text: a tokenizer.json, a model's folder or a model's name
    #[arg(long, value_name = "PATH|MODEL")]
    tokenizer: Option<String>,
    /// The name of the trainer's logprobs
    #[arg(long, value_name = "KEY", help_heading = OTHER_LAYOUTS)]
    trainer_key: Option<String>,
    /// The name of the sampler's logprobs
    #[arg(long, value_name = "KEY", help_heading = OTHER_LAYOUTS)]
    sampler_key: Option<String>,
    /// The name of the loss mask
    #[arg(long, value_name = "KEY", help_heading = OTHER_LAYOUTS)]
    mask_key: Option<String>,
    /// The name of the token ids
    #[arg(long, value_name = "KEY", help_heading = OTHER_LAYOUTS)]
    tokens_key: Option<String>,
    #[command(flatten)]
    outputs: ReportFlags,
}

impl Arguments {
    pub fn run(self) -> Result<i32> {
        let tokenizer_file = self.tokenizer.as_deref().map(tokenizer::local_file);
        let paths = [&self.dump].into_iter().chain(&self.baseline).chain(&tokenizer_file);
        let inputs: Vec<Input> = paths.map(|path| Input::Source(path)).collect();
        let outputs = self.outputs.open(&inputs)?;
        let vocabulary = tokenizer::token_bytes(self.tokenizer.as_deref().map(tokenizer::load).transpose()?, None);
        let options = RolloutOptions {
            keys: Keys {
                trainer: self.trainer_key,
                sampler: self.sampler_key,
                mask: self.mask_key,
                tokens: self.tokens_key,
            },
            precision: self.precision,
            baselines: self.baseline,
            ..RolloutOptions::default()
        };
        let report = output::with_progress("judging steps", |progress| {
            let control = Control {
                progress: Some(progress),
                vocabulary: vocabulary.as_deref(),
            };
            rollouts(&Dump::Path(self.dump), &options, control)
        })?;
        outputs.write(&report)?;
        Ok(report.verdict().exit_code())
    }
}
