//! `logitdiff diagnose`

use std::path::PathBuf;

use logitdiff_core::{Options, Precision, Result};
use logitdiff_sources::{Given, Input, Settings, diagnose};

use crate::report_flags::ComparisonFlags;
use crate::signals;
use crate::source_flags::SourceFlags;

#[derive(clap::Args)]
#[command(after_help = "Exit codes: 0 identical or noise, 1 diverged, 2 bad usage or input, 3 inconclusive.")]
pub struct Arguments {
    /// The model that was ported, as hf:MODEL, or a good dump of the same engine
    model: PathBuf,
    /// The port's run, with its tokens and any activations: a file, a folder or a server's URL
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
        let mut inputs = vec![Input::Source(&self.model), Input::Source(&self.candidate)];
        inputs.extend(self.sources.prompts.as_deref().map(Input::Source));
        inputs.extend(self.checkpoint.as_deref().map(Input::Checkpoint));
        let outputs = self.outputs.open(&inputs)?;
        let mut options = Options::default();
        options.precision = self.precision;
        let settings = Settings {
            options,
            prompts: self.sources.prompts()?,
            checkpoint: self.checkpoint,
            tokenizer: None,
            context: self.sources.context(),
        };
        signals::let_ctrl_c_cancel();
        let (model, candidate) = (Given::Named(self.model), Given::Named(self.candidate));
        let report = diagnose(model, candidate, self.budget.into(), &settings)?;
        outputs.write(&report)?;
        Ok(report.verdict().exit_code())
    }
}
