//! The flags that `record` and `compare` share.

use std::path::PathBuf;

use logitdiff_core::Result;
use logitdiff_sources::{Context, Prompts, parse_memory};

use crate::output;

#[derive(clap::Args)]
#[command(next_help_heading = "Models and servers")]
pub struct SourceFlags {
    /// Score these prompts instead of the built-in ones: a prompt a line, or JSON with text or token ids
    #[arg(long, value_name = "FILE")]
    pub prompts: Option<PathBuf>,
    /// Add a prompt that is longer than the model's windows, chunks and unscaled RoPE
    #[arg(long)]
    pub long_prompt: bool,
    /// The most memory to use, such as 8GB. A larger hf: model is streamed from its files [default: what is free]
    #[arg(long, value_name = "SIZE", value_parser = parse_memory)]
    memory: Option<u64>,
    /// Let an hf: model run the code in its repository
    #[arg(long)]
    pub trust_remote_code: bool,
}

impl SourceFlags {
    pub fn prompts(&self) -> Result<Prompts> {
        Prompts::new(self.prompts.clone(), self.long_prompt)
    }

    pub fn context(&self) -> Context {
        Context {
            memory: self.memory,
            ..Context::with_worker_process(output::observer(), self.trust_remote_code)
        }
    }

    /// The same flags again, for a command that a report suggests.
    pub fn words(&self) -> Vec<String> {
        let mut words = Vec::new();
        if let Some(path) = &self.prompts {
            words.extend(["--prompts".to_owned(), path.display().to_string()]);
        }
        words.extend(self.long_prompt.then(|| "--long-prompt".to_owned()));
        if let Some(bytes) = self.memory {
            words.extend(["--memory".to_owned(), format!("{}GB", bytes as f64 / 1e9)]);
        }
        words.extend(self.trust_remote_code.then(|| "--trust-remote-code".to_owned()));
        words
    }
}
