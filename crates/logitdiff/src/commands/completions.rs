//! `logitdiff completions`

use clap_complete::Shell;
use logitdiff_core::Result;

use crate::output;

#[derive(clap::Args)]
pub struct Arguments {
    shell: Shell,
}

impl Arguments {
    pub fn run(self, mut program: clap::Command) -> Result<i32> {
        let mut script = Vec::new();
        clap_complete::generate(self.shell, &mut program, "logitdiff", &mut script);
        output::print(&String::from_utf8_lossy(&script))?;
        Ok(0)
    }
}
