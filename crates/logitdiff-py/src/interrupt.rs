//! Long work that leaves the GIL free and stops at Ctrl-C.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;
use std::{panic, thread};

use logitdiff_core::Result;
use logitdiff_core::internal::Control;
use logitdiff_sources::LogProgress;
use pyo3::prelude::*;

use crate::error::input_error;

const BETWEEN_CHECKS: Duration = Duration::from_millis(50);
/// Time for interrupted work to remove its unfinished files. Work that waits on a server is left to end by itself.
const TO_CLEAN_UP: Duration = Duration::from_secs(1);
/// That of a main thread, for which the readers' limits on nesting were chosen.
const STACK_BYTES: usize = 8 << 20;

/// For work that counts its progress, which is shown under the name `task` once the work has proved long.
pub fn with_progress<T: Send + 'static>(
    py: Python<'_>,
    task: &'static str,
    work: impl FnOnce(Control) -> Result<T> + Send + 'static,
) -> PyResult<T> {
    cancellable(py, move |cancelled| {
        let log = LogProgress::new(task);
        let progress = |done, total| {
            log.show(done, total);
            !cancelled.load(Ordering::Relaxed)
        };
        work(Control {
            progress: Some(&progress),
            ..Control::default()
        })
    })
}

/// Python runs signal handlers on its main thread alone, so this one only watches while another does `work`.
pub fn interruptible<T: Send + 'static>(
    py: Python<'_>,
    work: impl FnOnce(Control) -> Result<T> + Send + 'static,
) -> PyResult<T> {
    cancellable(py, |cancelled| {
        let progress = |_, _| !cancelled.load(Ordering::Relaxed);
        work(Control {
            progress: Some(&progress),
            ..Control::default()
        })
    })
}

/// The same for work that watches the flag itself.
pub fn cancellable<T: Send + 'static>(
    py: Python<'_>,
    work: impl FnOnce(Arc<AtomicBool>) -> Result<T> + Send + 'static,
) -> PyResult<T> {
    let (sender, receiver) = mpsc::channel();
    let cancelled = Arc::new(AtomicBool::new(false));
    let watched = Arc::clone(&cancelled);
    let worker = thread::Builder::new().stack_size(STACK_BYTES).spawn(move || {
        // After an interruption nobody listens.
        let _ = sender.send(work(watched));
    })?;
    py.detach(move || {
        loop {
            let outcome = receiver.recv_timeout(BETWEEN_CHECKS);
            // Also after an error: Ctrl-C reaches a recorder's process too, whose failure is then not the news.
            if let Err(interruption) = Python::attach(|py| py.check_signals()) {
                cancelled.store(true, Ordering::Relaxed);
                let _ = receiver.recv_timeout(TO_CLEAN_UP);
                return Err(interruption);
            }
            match outcome {
                Ok(result) => return result.map_err(input_error),
                Err(RecvTimeoutError::Timeout) => {}
                Err(RecvTimeoutError::Disconnected) => {
                    panic::resume_unwind(worker.join().expect_err("only a panic sends nothing"))
                }
            }
        }
    })
}
