//! `logitdiff weights`

use std::path::PathBuf;

use logitdiff_core::Result;
use logitdiff_core::internal::Control;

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
        let outputs = self.outputs.open([&self.reference, &self.candidate].into_iter())?;
        let checked = output::with_progress("comparing weights", |progress| {
            let control = Control {
                progress: Some(progress),
                ..Control::default()
            };
            logitdiff_sources::check(&self.reference, &self.candidate, output::observer().as_ref(), control)
        })?;
        outputs.write(&checked.report)?;
        Ok(checked.report.verdict().exit_code())
    }
}
