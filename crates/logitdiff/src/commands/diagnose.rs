//! `logitdiff diagnose`

use std::path::PathBuf;

use logitdiff_core::internal::{Control, diagnosed};
use logitdiff_core::{Options, Precision, Result};
use logitdiff_sources::{Settings, search_for_cause, tokenizer};

use crate::report_flags::ComparisonFlags;
use crate::source_flags::SourceFlags;
use crate::{output, signals};

#[derive(clap::Args)]
#[command(after_help = "Exit codes: 0 identical or noise, 1 diverged, 2 bad usage or input, 3 inconclusive.")]
pub struct Arguments {
    /// The model that was ported: hf:MODEL
    model: PathBuf,
    /// The port's run, with its tokens: a file, a folder or a server's URL
    candidate: PathBuf,
    /// The arithmetic that the port is meant to use: fp32, fp16 or bf16 [default: inferred]
    #[arg(long)]
    precision: Option<Precision>,
    /// How long the search may take. Ctrl-C also ends it, and still reports
    #[arg(long, value_name = "SECONDS", default_value_t = 300, value_parser = clap::value_parser!(u32).range(1..))]
    budget: u32,
    /// The weights that the candidate ran on, such as a GGUF file. They are checked, and the reference is run on them.
    /// --precision is then that of the activations: int8 where kernels round them to 8 bits
    #[arg(long, value_name = "FILE")]
    checkpoint: Option<PathBuf>,
    #[command(flatten)]
    sources: SourceFlags,
    #[command(flatten)]
    outputs: ComparisonFlags,
}

impl Arguments {
    pub fn run(self) -> Result<i32> {
        let outputs = self.outputs.open(
            [&self.candidate]
                .into_iter()
                .chain(&self.sources.prompts)
                .chain(&self.checkpoint),
        )?;
        let mut options = Options::default();
        options.precision = self.precision;
        let settings = Settings {
            prompts: self.sources.prompts.clone(),
            precision: self.precision,
            checkpoint: self.checkpoint.clone(),
            trust_remote_code: self.sources.trust_remote_code,
            ..Settings::new(output::observer())
        };
        signals::let_ctrl_c_cancel();
        let (searched, model) =
            search_for_cause(&self.model, &self.candidate, &options, self.budget.into(), &settings)?;
        let vocabulary = tokenizer::token_bytes(None, Some(&model));
        let report = diagnosed(
            &searched,
            &options,
            Control {
                vocabulary: vocabulary.as_deref(),
                ..Control::default()
            },
        )?;
        outputs.write(&report)?;
        Ok(report.verdict().exit_code())
    }
}
