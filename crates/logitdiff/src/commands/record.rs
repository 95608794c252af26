//! `logitdiff record`

use std::path::PathBuf;

use logitdiff_core::Result;
use logitdiff_sources::{Given, Recording, recording_precision};

use crate::source_flags::SourceFlags;

#[derive(clap::Args)]
pub struct Arguments {
    /// hf:MODEL, a server's URL, or a file of saved replies. Options follow after commas: hf:MODEL,device=cuda
    source: PathBuf,
    /// The file to write: safetensors for a model, or JSON Lines for a server or if it ends in .jsonl
    #[arg(short, long, value_name = "RUN")]
    output: PathBuf,
    /// Score the tokens of this run
    #[arg(long, value_name = "RUN", conflicts_with = "prompts")]
    like: Option<PathBuf>,
    /// The arithmetic that a model runs in (fp32 by default), or that a server is known to use
    #[arg(long, value_name = "P", value_parser = recording_precision)]
    precision: Option<String>,
    /// Also store each block's output. With --layers=all, attention and MLP outputs too
    #[arg(long, value_name = "WHICH", num_args = 0..=1, require_equals = true, default_missing_value = "blocks", value_parser = ["blocks", "all"])]
    layers: Option<String>,
    /// How a model runs: eager, sdpa, batched, padded, chunked, decode, compiled or cuda-graph
    #[arg(long)]
    mode: Option<String>,
    #[command(flatten)]
    sources: SourceFlags,
}

impl Arguments {
    pub fn run(self) -> Result<i32> {
        let recording = Recording {
            source: self.source,
            output: self.output,
            like: self.like.map(Given::Named),
            prompts: self.sources.prompts()?,
            precision: self.precision,
            layers: self.layers,
            mode: self.mode,
        };
        recording.run(&self.sources.context())?;
        Ok(0)
    }
}
