//! `logitdiff weights`

use std::path::PathBuf;

use logitdiff_core::Result;
use logitdiff_sources::{Context, Input, check_weights};

use crate::output;
use crate::report_flags::ReportFlags;

#[derive(clap::Args)]
#[command(after_help = "Exit codes: 0 identical or noise, 1 diverged, 2 bad usage or input, 3 inconclusive.")]
pub struct Arguments {
    /// The original: hf:MODEL, a folder, safetensors, GGUF, a torch file or npz
    reference: PathBuf,
    /// The converted or quantised copy, in any of those forms
    candidate: PathBuf,
    #[command(flatten)]
    outputs: ReportFlags,
}

impl Arguments {
    pub fn run(self) -> Result<i32> {
        let outputs = self
            .outputs
            .open(&[Input::Checkpoint(&self.reference), Input::Checkpoint(&self.candidate)])?;
        let context = Context::with_worker_process(output::observer(), false);
        let report = check_weights(&self.reference, &self.candidate, &context)?;
        outputs.write(&report)?;
        Ok(report.verdict().exit_code())
    }
}
