//! `logitdiff chat`

use std::path::PathBuf;

use logitdiff_core::Result;
use logitdiff_sources::{Context, Input, check_chat};

use crate::output;
use crate::report_flags::ReportFlags;

#[derive(clap::Args)]
#[command(after_help = "Exit codes: 0 identical or noise, 1 diverged, 2 bad usage or input, 3 inconclusive.")]
pub struct Arguments {
    /// The model: hf:MODEL or its folder. No weights are fetched
    reference: PathBuf,
    /// A server's URL, a GGUF file or a model's folder
    candidate: PathBuf,
    #[command(flatten)]
    outputs: ReportFlags,
}

impl Arguments {
    pub fn run(self) -> Result<i32> {
        let inputs = [&self.reference, &self.candidate].map(|path| Input::Checkpoint(path));
        let outputs = self.outputs.open(&inputs)?;
        let context = Context::with_worker_process(output::observer(), false);
        let report = check_chat(&self.reference, &self.candidate, &context)?;
        outputs.write(&report)?;
        Ok(report.verdict().exit_code())
    }
}
