//! One file for each command. Each turns its arguments into a call of a library and returns the exit code.

mod audit;
mod compare;
mod completions;
mod inspect;
mod pack;
mod record;

use clap::Subcommand;
use logitdiff_core::Result;

#[derive(Subcommand)]
pub enum Command {
    /// Judge whether a candidate differs from a reference by noise or by a bug, and say where the bug is
    Compare(Box<compare::Arguments>),
    /// Store a reference and its noise floor as a golden that fits in git
    Pack(pack::Arguments),
    /// Run a transformers model or a server on some prompts, and save its scores
    Record(record::Arguments),
    /// Check that the logprobs of a saved reply or a live server carry the right text
    Audit(audit::Arguments),
    /// Show what a file holds and how it is understood
    Inspect(inspect::Arguments),
    /// Print a completion script for a shell
    Completions(completions::Arguments),
}

impl Command {
    pub fn run(self) -> Result<i32> {
        match self {
            Self::Compare(arguments) => arguments.run(),
            Self::Completions(arguments) => arguments.run(),
            Self::Pack(arguments) => arguments.run(),
            Self::Record(arguments) => arguments.run(),
            Self::Audit(arguments) => arguments.run(),
            Self::Inspect(arguments) => arguments.run(),
        }
    }
}
