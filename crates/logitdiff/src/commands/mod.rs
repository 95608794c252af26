//! One file for each command. Each turns its arguments into a call of a library and returns the exit code.

mod audit;
mod cache;
mod chat;
mod check;
mod compare;
mod completions;
mod diagnose;
mod inspect;
mod pack;
mod record;
mod rollouts;
mod twin;
mod weights;

use clap::{CommandFactory, Parser, Subcommand};
use logitdiff_core::Result;

/// Is this difference in logits numeric noise or a bug, and where is the bug?
#[derive(Parser)]
#[command(name = "logitdiff", bin_name = "logitdiff", version, max_term_width = 110)]
pub struct CommandLine {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Find the bugs in a running engine, with no reference model
    Check(Box<check::Arguments>),
    /// Check a server's or a file's tokenizer, chat template, stops and parsers against the model's own
    Chat(chat::Arguments),
    /// Judge whether a candidate differs from a reference by noise or by a bug, and say where the bug is
    Compare(Box<compare::Arguments>),
    /// Name the mistake in a port, by making the reference model commit it
    Diagnose(Box<diagnose::Arguments>),
    /// Judge an RL batch or job: is the trainer's policy the one that sampled?
    Rollouts(Box<rollouts::Arguments>),
    /// Judge whether a converted or quantised checkpoint is a faithful copy of another, without running it
    Weights(weights::Arguments),
    /// Write a tiny model with a large one's architecture and features, to test a port on
    Twin(twin::Arguments),
    /// Store a reference and its noise floor as a golden that fits in git
    Pack(pack::Arguments),
    /// Run a transformers model or a server on some prompts, and save its scores
    Record(record::Arguments),
    /// Check that the logprobs of a saved reply or a live server carry the right text
    Audit(audit::Arguments),
    /// Show what a file holds and how it is understood
    Inspect(inspect::Arguments),
    /// Show or clear the cache of hf: references and baselines
    Cache(cache::Arguments),
    /// Print a completion script for a shell
    Completions(completions::Arguments),
}

impl CommandLine {
    pub fn run(self) -> Result<i32> {
        match self.command {
            Command::Check(arguments) => arguments.run(),
            Command::Chat(arguments) => arguments.run(),
            Command::Compare(arguments) => arguments.run(),
            Command::Completions(arguments) => arguments.run(CommandLine::command()),
            Command::Diagnose(arguments) => arguments.run(),
            Command::Rollouts(arguments) => arguments.run(),
            Command::Weights(arguments) => arguments.run(),
            Command::Twin(arguments) => arguments.run(),
            Command::Pack(arguments) => arguments.run(),
            Command::Record(arguments) => arguments.run(),
            Command::Audit(arguments) => arguments.run(),
            Command::Inspect(arguments) => arguments.run(),
            Command::Cache(arguments) => arguments.run(),
        }
    }
}
