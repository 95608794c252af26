//! The flags that `record` and `compare` share.

use std::path::PathBuf;

use logitdiff_sources::{Context, Prompts};

use crate::output;

#[derive(clap::Args)]
#[command(next_help_heading = "Models and servers")]
pub struct SourceFlags {
    /// Score these prompts instead of the built-in ones: a prompt a line, or JSON with text or token ids
    #[arg(long, value_name = "FILE")]
    pub prompts: Option<PathBuf>,
    /// Let an hf: model run the code in its repository
    #[arg(long)]
    pub trust_remote_code: bool,
}

impl SourceFlags {
    pub fn prompts(&self) -> Prompts {
        Prompts::from_file(self.prompts.clone())
    }

    pub fn context(&self) -> Context {
        Context::with_worker_process(output::observer(), self.trust_remote_code)
    }
}
