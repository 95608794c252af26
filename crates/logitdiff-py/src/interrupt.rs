//! Long work that leaves the GIL free and stops at Ctrl-C.
//!
//! Python runs signal handlers on its main thread alone. So the work gets a thread of its own, while the calling thread
//! watches for signals and runs whatever Python code the work needs.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::time::Duration;
use std::{panic, thread};

use logitdiff_core::Result;
use logitdiff_core::internal::Control;
use logitdiff_sources::Observer;
use pyo3::prelude::*;

use crate::caller::{Caller, Event};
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
    cancellable(py, move |caller| {
        let progress = caller.progress(task);
        work(Control {
            progress: Some(&*progress),
            ..Control::default()
        })
    })
}

/// For work that shows no progress.
pub fn interruptible<T: Send + 'static>(
    py: Python<'_>,
    work: impl FnOnce(Control) -> Result<T> + Send + 'static,
) -> PyResult<T> {
    cancellable(py, |caller| {
        let progress = |_, _| !caller.is_cancelled();
        work(Control {
            progress: Some(&progress),
            ..Control::default()
        })
    })
}

/// For work that asks the caller itself whether it is cancelled.
pub fn cancellable<T: Send + 'static>(
    py: Python<'_>,
    work: impl FnOnce(Arc<Caller>) -> Result<T> + Send + 'static,
) -> PyResult<T> {
    let cancelled = Arc::new(AtomicBool::new(false));
    let (event_sender, events) = mpsc::channel();
    let (result_sender, result) = mpsc::channel();
    let caller = Arc::new(Caller {
        cancelled: Arc::clone(&cancelled),
        events: event_sender.clone(),
    });
    let working = thread::Builder::new().stack_size(STACK_BYTES).spawn(move || {
        // After an interruption nobody listens.
        let _ = result_sender.send(work(caller));
        let _ = event_sender.send(Event::Finished);
    })?;
    py.detach(move || {
        if let Err(exception) = serve_until_finished(events) {
            cancelled.store(true, Ordering::Relaxed);
            let _ = result.recv_timeout(TO_CLEAN_UP);
            return Err(exception);
        }
        match result.recv() {
            Ok(result) => result.map_err(input_error),
            Err(_) => panic::resume_unwind(working.join().expect_err("only a panic sends nothing")),
        }
    })
}

fn serve_until_finished(events: Receiver<Event>) -> PyResult<()> {
    loop {
        let event = events.recv_timeout(BETWEEN_CHECKS);
        // Also once the work has failed: Ctrl-C reaches a worker's process too, whose failure is then not the news.
        Python::attach(|py| py.check_signals())?;
        match event {
            Ok(Event::Call(call)) => Python::attach(call)?,
            Ok(Event::Finished) | Err(RecvTimeoutError::Disconnected) => return Ok(()),
            Err(RecvTimeoutError::Timeout) => {}
        }
    }
}
