//! How a front end hears of work that is going on.

/// It is called from every working thread.
pub trait Observer: Send + Sync {
    /// A sentence that the user should see now, such as that a request is tried again.
    fn note(&self, note: &str);

    /// Starts a task of so many steps. The function that it returns is told of steps as they are done, and is dropped
    /// when the task ends.
    fn start(&self, _task: &str, _steps: usize) -> Box<dyn Fn(usize) + Sync> {
        Box::new(|_| {})
    }

    /// Once this is true, the work stops with an error, and a recorder's process is ended.
    fn is_cancelled(&self) -> bool {
        false
    }
}
