//! Everything that the commands write: standard output, standard error and progress.

use std::io::{ErrorKind, IsTerminal, Write, stderr};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use indicatif::{ProgressBar, ProgressStyle};
use logitdiff_core::{Error, Result};
use logitdiff_files::printing::printable;
use logitdiff_sources::{LogProgress, Observer, Progress};

use crate::signals;

/// Writes to standard output, with colour only on a terminal. A reader that has gone is no error, so that
/// `compare a b | head` keeps the verdict's exit code.
pub fn print(text: &str) -> Result<()> {
    let mut out = anstream::stdout().lock();
    match out.write_all(text.as_bytes()).and_then(|()| out.flush()) {
        Err(error) if error.kind() != ErrorKind::BrokenPipe => {
            Err(Error::io(error.to_string(), "Check where the output is sent.").in_file("standard output"))
        }
        _ => Ok(()),
    }
}

pub fn print_error(error: &Error) {
    // With standard error gone, the exit code is all that is left to say it.
    let _ = writeln!(anstream::stderr(), "\x1b[1;31merror:\x1b[0m {error}");
}

/// Tells what is going on, on standard error, so that standard output stays the report.
pub fn print_note(note: &str) {
    // On a terminal, the first code clears a progress bar from the line.
    let _ = writeln!(
        anstream::stderr(),
        "\x1b[2K\x1b[G\x1b[1mnote:\x1b[0m {}",
        printable(note)
    );
}

/// Runs `work` with a callback for its progress.
pub fn with_progress<T>(task: &str, work: impl FnOnce(&(dyn Fn(u64, u64) -> bool + Sync)) -> T) -> T {
    work(&*Terminal.progress(task))
}

/// Shows what models and servers are doing.
pub fn observer() -> Arc<dyn Observer> {
    Arc::new(Terminal)
}

struct Terminal;

impl Observer for Terminal {
    fn note(&self, note: &str) {
        print_note(note);
    }

    fn start(&self, task: &str, steps: usize) -> Box<dyn Fn(usize) + Sync> {
        if !stderr().is_terminal() {
            return LogProgress::of_steps(task, steps);
        }
        let bar = progress_bar(task, steps as u64);
        Box::new(move |steps| bar.inc(steps as u64))
    }

    /// A bar, or in a log a line, appears once the work has proved long.
    fn progress(&self, task: &str) -> Progress<'_> {
        let is_terminal = stderr().is_terminal();
        let (log, task) = (LogProgress::new(task), task.to_owned());
        let (start, bar) = (Instant::now(), OnceLock::new());
        Box::new(move |done, total| {
            if !is_terminal {
                log.show(done, total);
            } else if start.elapsed() > Duration::from_millis(500) {
                bar.get_or_init(|| progress_bar(&task, total)).set_position(done);
            }
            !signals::is_cancelled()
        })
    }

    fn is_cancelled(&self) -> bool {
        signals::is_cancelled()
    }
}

/// A bar on standard error, drawn only on a terminal and cleared when dropped.
fn progress_bar(task: &str, length: u64) -> ProgressBar {
    let style = ProgressStyle::with_template("{msg} {wide_bar} {pos}/{len}, {eta} left").expect("a valid template");
    let bar = ProgressBar::new(length).with_style(style).with_message(task.to_owned());
    bar.enable_steady_tick(Duration::from_millis(200));
    bar
}
