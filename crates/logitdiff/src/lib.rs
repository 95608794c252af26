//! The `logitdiff` command, as a function that both the binary and the Python package launch.

mod audit_report;
mod commands;
mod output;
mod overwriting;
mod source_flags;

use std::ffi::OsString;

use clap::Parser;

/// The exit code for bad usage or input, when nothing was judged.
const BAD_INPUT: i32 = 2;

/// Runs the command line `args`, whose first item is the program's name, and returns the exit code.
pub fn run(args: impl IntoIterator<Item = impl Into<OsString> + Clone>) -> i32 {
    let arguments = match commands::CommandLine::try_parse_from(args) {
        Ok(arguments) => arguments,
        Err(usage) => {
            // Help that nobody reads, as with a closed pipe, changes nothing.
            let _ = usage.print();
            return usage.exit_code();
        }
    };
    arguments.run().unwrap_or_else(|error| {
        output::print_error(&error);
        BAD_INPUT
    })
}
