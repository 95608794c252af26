//! The one pool of workers. Its threads are scoped rather than kept, because kept threads do not survive a fork.

use std::num::NonZero;
use std::panic::resume_unwind;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;

use logitdiff_files::{Error, Result};

/// How many threads to use: one for each core, unless `LOGITDIFF_THREADS` asks for fewer.
pub fn cores() -> usize {
    let cores = thread::available_parallelism().map_or(1, NonZero::get);
    let asked = std::env::var("LOGITDIFF_THREADS")
        .ok()
        .and_then(|text| text.trim().parse::<NonZero<usize>>().ok());
    asked.map_or(cores, |asked| asked.get().min(cores))
}

/// Runs `work` on every job, on at most `threads` threads that each have a `State` of their own.
///
/// Jobs start in order, none starts after a failure, and the error of the earliest one that fails is returned. So the
/// outcome does not depend on the threads.
pub fn for_each_job<Job: Send, State: Default>(
    jobs: Vec<Job>,
    threads: usize,
    work: impl Fn(&mut State, Job) -> Result<()> + Sync,
) -> Result<()> {
    let helpers = threads.min(jobs.len()).saturating_sub(1);
    let queue = Mutex::new(jobs.into_iter().enumerate());
    let failed = AtomicBool::new(false);
    let worker = || -> Option<(usize, Error)> {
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
    let first_failure = thread::scope(|scope| {
        // Where a thread cannot be had, the others do its share.
        let helpers: Vec<_> = (0..helpers)
            .filter_map(|_| thread::Builder::new().spawn_scoped(scope, worker).ok())
            .collect();
        let mut failures = Vec::from_iter(worker());
        for helper in helpers {
            failures.extend(helper.join().unwrap_or_else(|panic| resume_unwind(panic)));
        }
        failures.into_iter().min_by_key(|(index, _)| *index)
    });
    first_failure.map_or(Ok(()), |(_, error)| Err(error))
}

/// The same for work that gives a result. They are in the order of the jobs.
pub fn map_jobs<Job: Send, Output: Send>(
    jobs: Vec<Job>,
    threads: usize,
    work: impl Fn(Job) -> Result<Output> + Sync,
) -> Result<Vec<Output>> {
    let mut outputs: Vec<Option<Output>> = jobs.iter().map(|_| None).collect();
    for_each_job(
        jobs.into_iter().zip(&mut outputs).collect(),
        threads,
        |(): &mut (), (job, output)| {
            *output = Some(work(job)?);
            Ok(())
        },
    )?;
    Ok(outputs.into_iter().flatten().collect())
}
