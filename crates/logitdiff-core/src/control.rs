//! Long work on all cores, with progress and a way to stop it.

use std::num::NonZero;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};

use crate::{Error, Result};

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
pub(crate) struct Progress<'a> {
    control: Control<'a>,
    done: AtomicU64,
    total: u64,
}

impl<'a> Progress<'a> {
    pub fn new(control: Control<'a>, total: usize) -> Self {
        Self { control, done: AtomicU64::new(0), total: total as u64 }
    }

    pub fn advance(&self, positions: usize) -> Result<()> {
        let done = self.done.fetch_add(positions as u64, Ordering::Relaxed) + positions as u64;
        match self.control.progress {
            Some(report) if !report(done, self.total) => Err(Error::new("interrupted", "Nothing was judged.")),
            _ => Ok(()),
        }
    }
}

/// Runs `work` on every job, each thread with a state of its own. Jobs start in order, and the error of the earliest
/// one that fails is returned, so the outcome does not depend on the threads. They are scoped rather than pooled,
/// because a pool does not survive a fork.
pub(crate) fn for_each_job<Job: Send, State: Default>(
    jobs: Vec<Job>,
    work: impl Fn(&mut State, Job) -> Result<()> + Sync,
) -> Result<()> {
    let threads = std::thread::available_parallelism().map_or(1, NonZero::get).min(jobs.len());
    let queue = Mutex::new(jobs.into_iter().enumerate());
    let failed = AtomicBool::new(false);
    let worker = || {
        let mut state = State::default();
        while !failed.load(Ordering::Relaxed) {
            let (index, job) = queue.lock().ok()?.next()?;
            if let Err(error) = work(&mut state, job) {
                failed.store(true, Ordering::Relaxed);
                return Some((index, error));
            }
        }
        None
    };
    let first_failure = std::thread::scope(|scope| {
        // Where a thread cannot be had, the others do its share.
        let spawned: Vec<_> =
            (1..threads).filter_map(|_| std::thread::Builder::new().spawn_scoped(scope, worker).ok()).collect();
        let own = worker();
        let others = spawned.into_iter().map(|thread| thread.join().unwrap_or_else(|p| std::panic::resume_unwind(p)));
        others.chain([own]).flatten().min_by_key(|(index, _)| *index)
    });
    first_failure.map_or(Ok(()), |(_, error)| Err(error))
}
