//! `logitdiff twin`

use std::path::PathBuf;

use logitdiff_core::Result;
use logitdiff_sources::{Context, make_twin};

use crate::output;

#[derive(clap::Args)]
pub struct Arguments {
    /// The model: hf:MODEL, or a folder with its config.json. No weights are fetched
    model: PathBuf,
    /// The folder to write. An earlier twin there is replaced
    #[arg(short, long, value_name = "FOLDER")]
    output: PathBuf,
    /// Chooses the weights and the prompts
    #[arg(long, value_name = "N", default_value_t = 0)]
    seed: u32,
}

impl Arguments {
    pub fn run(self) -> Result<i32> {
        let context = Context::with_worker_process(output::observer(), false);
        let twin = make_twin(&self.model, &self.output, self.seed, &context)?;
        output::print(&twin.to_string())?;
        Ok(0)
    }
}
