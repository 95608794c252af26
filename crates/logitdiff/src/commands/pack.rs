//! `logitdiff pack`

use std::path::PathBuf;

use logitdiff_core::internal::{Control, pack_with, refuse_overwriting};
use logitdiff_core::{Precision, Result, Run};

use crate::output;

#[derive(clap::Args)]
pub struct Arguments {
    /// The reference run
    run: PathBuf,
    /// A correct run in the candidates' precision, whose error becomes the golden's noise floor
    #[arg(long, value_name = "RUN")]
    baseline: Vec<PathBuf>,
    /// The arithmetic that candidates are meant to use: fp32, tf32, fp16, bf16, int8, fp8 or int4
    #[arg(long)]
    precision: Option<Precision>,
    /// Where to write the golden
    #[arg(short, long, value_name = "GOLDEN")]
    output: PathBuf,
}

impl Arguments {
    pub fn run(self) -> Result<i32> {
        refuse_overwriting([&self.output], [&self.run].into_iter().chain(&self.baseline))?;
        let reference = Run::open(&self.run)?;
        let baselines = self.baseline.iter().map(Run::open).collect::<Result<Vec<_>>>()?;
        output::with_progress("packing", |progress| {
            let control = Control {
                progress: Some(progress),
                ..Control::default()
            };
            pack_with(&reference, &baselines, self.precision, &self.output, control)
        })?;
        let floor = match baselines.is_empty() {
            true => "It has no noise floor, so comparisons will assume one; --baseline measures it.",
            false => "It holds the baseline's noise floor.",
        };
        output::print_note(&format!("Wrote {}. {floor}", self.output.display()));
        Ok(0)
    }
}
