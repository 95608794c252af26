//! Progress for a log: a plain line now and then, and none for work that is soon over.

use std::io::{Write, stderr};
use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use logitdiff_files::printing::printable;

const BETWEEN_LINES: Duration = Duration::from_secs(10);

/// One task's lines on standard error. Any thread may tell it of progress.
pub struct LogProgress {
    task: String,
    start: Instant,
    /// How long the task had run at its last line.
    last_line: Mutex<Duration>,
}

impl LogProgress {
    pub fn new(task: &str) -> Self {
        Self {
            task: printable(task),
            start: Instant::now(),
            last_line: Mutex::default(),
        }
    }

    /// What [`Observer::start`](crate::Observer::start) returns.
    pub fn of_steps(task: &str, total: usize) -> Box<dyn Fn(usize) + Send + Sync> {
        let progress = Self::new(task);
        let done = AtomicU64::new(0);
        Box::new(move |steps| {
            let before = done.fetch_add(steps as u64, Ordering::Relaxed);
            progress.show(before + steps as u64, total as u64);
        })
    }

    pub fn show(&self, done: u64, total: u64) {
        if let Some(line) = self.line(done, total, self.start.elapsed()) {
            // A line that cannot be shown is no reason to stop.
            let _ = writeln!(stderr(), "{line}");
        }
    }

    fn line(&self, done: u64, total: u64, elapsed: Duration) -> Option<String> {
        // No worker waits for another here: the one that holds the lock writes any line that is due.
        let mut last_line = self.last_line.try_lock().ok()?;
        if elapsed < *last_line + BETWEEN_LINES {
            return None;
        }
        *last_line = elapsed;
        // A total may be a guess, as for prompts that are still text.
        let percent = (100 * done / total.max(1)).min(100);
        Some(format!(
            "logitdiff: {}: {percent}% after {} s",
            self.task,
            elapsed.as_secs()
        ))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lines_come_late_and_seldom() {
        let progress = LogProgress::new("comparing");
        let each_second = (0..25).filter_map(|second| progress.line(second, 40, Duration::from_secs(second)));
        assert_eq!(
            each_second.collect::<Vec<_>>(),
            [
                "logitdiff: comparing: 25% after 10 s",
                "logitdiff: comparing: 50% after 20 s"
            ]
        );
    }

    #[test]
    fn a_total_that_was_too_low_gives_no_more_than_all() {
        assert!(
            LogProgress::new("scoring")
                .line(7, 0, BETWEEN_LINES)
                .unwrap()
                .contains(" 100% ")
        );
    }
}
