//! The `logitdiff` command, as a function that both the binary and the Python package launch.

mod commands;
mod output;
mod report_flags;
mod signals;
mod source_flags;
mod stale_reports;

use std::ffi::OsString;

use clap::Parser;

/// The exit code for bad usage or input, when nothing was judged.
const BAD_INPUT: i32 = 2;

/// Runs the command line `args`, whose first item is the program's name, and returns the exit code.
pub fn run(args: impl IntoIterator<Item = impl Into<OsString> + Clone>) -> i32 {
    let args: Vec<OsString> = args.into_iter().map(Into::into).collect();
    let parsed = commands::CommandLine::try_parse_from(&args);
    let asks_for_help = parsed.as_ref().is_err_and(|usage| usage.exit_code() == 0);
    if !asks_for_help {
        stale_reports::remove(&args);
    }
    let arguments = match parsed {
        Ok(arguments) => arguments,
        Err(usage) => {
            // Help that nobody reads, as with a closed pipe, changes nothing.
            let _ = usage.print();
            return usage.exit_code();
        }
    };
    signals::clean_up_before_ending();
    arguments.run().unwrap_or_else(|error| {
        output::print_error(&error);
        BAD_INPUT
    })
}
