//! `logitdiff check`

use std::path::PathBuf;

use logitdiff_check::{Check, USUAL_BUDGET_SECONDS};
use logitdiff_core::{Precision, Result};
use logitdiff_sources::{Context, Input};

use crate::report_flags::ReportFlags;
use crate::{output, signals};

#[derive(clap::Args)]
#[command(after_help = "Exit codes: 0 identical or noise, 1 diverged, 2 bad usage or input, 3 inconclusive.")]
pub struct Arguments {
    /// A running server: vLLM, SGLang, llama.cpp, Ollama, trtllm-serve or any OpenAI-like API. Options follow after
    /// commas, as in http://localhost:8000,model=NAME,concurrency=8
    url: String,
    /// The most seconds to spend. More than the default makes it a soak test, which spends them all
    #[arg(long, value_name = "SECONDS", default_value_t = USUAL_BUDGET_SECONDS)]
    budget: f64,
    /// Send only the requests of this file, which an earlier check wrote for a fault
    #[arg(long, value_name = "FILE")]
    replay: Option<PathBuf>,
    /// Also compare with this model, which finds the mistakes that all of the server's paths share
    #[arg(long, value_name = "hf:MODEL")]
    reference: Option<PathBuf>,
    /// The server's coarsest arithmetic, which bounds its noise: fp32, tf32, fp16, bf16, int8, fp8 or int4
    #[arg(long)]
    precision: Option<Precision>,
    /// Choose scenarios and words as the run that printed this seed did [default: a new one]
    #[arg(long, value_name = "N")]
    seed: Option<u32>,
    /// Allow changes that other clients would notice: an adapter's scale is changed for a moment, and put back
    #[arg(long)]
    allow_changes: bool,
    /// Let the reference run the code in its repository
    #[arg(long, requires = "reference")]
    trust_remote_code: bool,
    #[command(flatten)]
    outputs: ReportFlags,
}

impl Arguments {
    pub fn run(self) -> Result<i32> {
        let inputs = self
            .replay
            .iter()
            .chain(&self.reference)
            .map(|path| Input::Source(path));
        let outputs = self.outputs.open(&Vec::from_iter(inputs))?;
        let check = Check {
            url: self.url,
            budget_seconds: self.budget,
            precision: self.precision,
            seed: self.seed,
            allows_changes: self.allow_changes,
            reference: self.reference,
            replay: self.replay,
            folder: PathBuf::new(),
            reports: self.outputs.paths(),
        };
        signals::let_ctrl_c_cancel();
        let report = check.run(&Context::with_worker_process(
            output::observer(),
            self.trust_remote_code,
        ))?;
        outputs.write(&report)?;
        Ok(report.verdict().exit_code())
    }
}
