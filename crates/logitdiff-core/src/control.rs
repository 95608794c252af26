//! The progress of long work, and a way to stop it.

use std::sync::atomic::{AtomicU64, Ordering};

use logitdiff_files::{Error, Result};

/// What a front end adds to a comparison beyond its options.
#[derive(Clone, Copy, Default)]
pub struct Control<'a> {
    /// Called with the positions done and their total, from every working thread, the calling one included. The work
    /// stops with an error once it returns false.
    pub progress: Option<&'a (dyn Fn(u64, u64) -> bool + Sync)>,
    /// The bytes of each token id, to show tokens as text and to match replies that give only text.
    pub vocabulary: Option<&'a [Vec<u8>]>,
}

/// Counts finished positions for a [`Control`].
pub struct Progress<'a> {
    control: Control<'a>,
    done: AtomicU64,
    total: u64,
}

impl<'a> Progress<'a> {
    pub fn new(control: Control<'a>, total: usize) -> Self {
        Self {
            control,
            done: AtomicU64::new(0),
            total: total as u64,
        }
    }

    pub fn advance(&self, positions: usize) -> Result<()> {
        let done = self.done.fetch_add(positions as u64, Ordering::Relaxed) + positions as u64;
        match self.control.progress {
            Some(report) if !report(done, self.total) => Err(Error::interrupted()),
            _ => Ok(()),
        }
    }
}
