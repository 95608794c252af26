//! One file for each command. Each turns its arguments into a call of a library and returns the exit code.

use clap::Subcommand;
use logitdiff_core::Result;

#[derive(Subcommand)]
pub enum Command {}

impl Command {
    pub fn run(self) -> Result<i32> {
        match self {}
    }
}
