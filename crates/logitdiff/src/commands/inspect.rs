//! `logitdiff inspect`

use std::path::PathBuf;

use logitdiff_core::Result;
use logitdiff_sources::describe;

use crate::output;

#[derive(clap::Args)]
pub struct Arguments {
    /// A file or a folder; FILE#NAME chooses one of several tensors
    file: PathBuf,
}

impl Arguments {
    pub fn run(self) -> Result<i32> {
        let description = describe(&self.file)?;
        output::print(&description.text)?;
        description.fault.map_or(Ok(0), Err)
    }
}
