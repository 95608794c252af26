//! How Python's caller hears of work that is going on, and stops it.

use std::io::{Write, stderr};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use logitdiff_core::internal::printable;
use logitdiff_sources::Observer;

pub struct Caller {
    pub cancelled: Arc<AtomicBool>,
}

impl Observer for Caller {
    fn note(&self, note: &str) {
        // A note that cannot be shown is no reason to stop.
        let _ = writeln!(stderr(), "logitdiff: {}", printable(note));
    }

    fn is_cancelled(&self) -> bool {
        self.cancelled.load(Ordering::Relaxed)
    }
}
