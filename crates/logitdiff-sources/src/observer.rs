//! How a front end hears of work that is going on.

/// It is told the positions done and their total, from every working thread. The work stops once it returns false.
pub type Progress<'a> = Box<dyn Fn(u64, u64) -> bool + Sync + 'a>;

/// It is called from every working thread.
pub trait Observer: Send + Sync {
    /// A sentence that the user should see now, such as that a request is tried again.
    fn note(&self, note: &str);

    /// Starts a task of so many steps. The function that it returns is told of steps as they are done, and is dropped
    /// when the task ends.
    fn start(&self, _task: &str, _steps: usize) -> Box<dyn Fn(usize) + Sync> {
        Box::new(|_| {})
    }

    /// Like `start`, for work that knows its own total and is usually over too soon to be worth showing.
    fn progress(&self, _task: &str) -> Progress<'_> {
        Box::new(|_, _| !self.is_cancelled())
    }

    /// Once this is true, the work stops with an error, and a worker's process is ended.
    fn is_cancelled(&self) -> bool {
        false
    }
}
