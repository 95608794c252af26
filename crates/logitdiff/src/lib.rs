//! The `logitdiff` command, as a function that both the binary and the Python package launch.

mod audit_report;
mod commands;
mod http;
mod output;
mod overwriting;
mod prompts;
mod servers;
mod source_options;
mod sources;
mod tokenizer;
mod waivers;

use std::ffi::OsString;

use clap::Parser;

/// What the Python package needs. It may change in any release.
#[doc(hidden)]
pub mod internal {

    pub use crate::sources::{Given, SourceArguments, open_sides};
    pub use crate::tokenizer::{load as load_tokenizer, token_bytes};
    pub use crate::waivers::Waivers;
}

/// The exit code for bad usage or input, when nothing was judged.
const BAD_INPUT: i32 = 2;

/// Is this difference in logits numeric noise or a bug, and where is the bug?
#[derive(Parser)]
#[command(name = "logitdiff", bin_name = "logitdiff", version, max_term_width = 110)]
struct Arguments {
    #[command(subcommand)]
    command: commands::Command,
}

/// Runs the command line `args`, whose first item is the program's name, and returns the exit code.
pub fn run(args: impl IntoIterator<Item = impl Into<OsString> + Clone>) -> i32 {
    let arguments = match Arguments::try_parse_from(args) {
        Ok(arguments) => arguments,
        Err(usage) => {
            // Help that nobody reads, as with a closed pipe, changes nothing.
            let _ = usage.print();
            return usage.exit_code();
        }
    };
    arguments.command.run().unwrap_or_else(|error| {
        output::print_error(&error);
        BAD_INPUT
    })
}
