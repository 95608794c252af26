//! Temporary files and folders, which are removed even if a signal ends the process.

use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::{fs, io};

/// A file or a folder. Whatever is still at its path is removed when this is dropped.
pub struct Temporary(PathBuf);

impl Temporary {
    /// `create` makes the file or the folder, and returns its path with anything else that the caller needs.
    pub fn create<T>(create: impl FnOnce() -> io::Result<(T, PathBuf)>) -> io::Result<(T, Self)> {
        // The list stays locked meanwhile, so that a signal cannot come between making a path and listing it.
        let mut paths = all_paths();
        let (made, path) = create()?;
        paths.push(path.clone());
        Ok((made, Self(path)))
    }

    pub fn path(&self) -> &Path {
        &self.0
    }
}

impl Drop for Temporary {
    fn drop(&mut self) {
        remove(&self.0);
        all_paths().retain(|path| *path != self.0);
    }
}

/// For a process that a signal is about to end, without dropping anything. No file can be begun until `end` returns.
pub fn remove_all(end: impl FnOnce()) {
    let paths = all_paths();
    for path in paths.iter() {
        remove(path);
    }
    end();
}

fn all_paths() -> MutexGuard<'static, Vec<PathBuf>> {
    static PATHS: Mutex<Vec<PathBuf>> = Mutex::new(Vec::new());
    PATHS.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Nothing can be done about a failure here, and a file that was renamed is rightly gone.
fn remove(path: &Path) {
    if !path.is_dir() {
        let _ = fs::remove_file(path);
        return;
    }
    // Another thread or process may still be writing into the folder. Under another name, it cannot find it.
    let aside = path.with_extension("removing");
    let _ = match fs::rename(path, &aside) {
        Ok(()) => fs::remove_dir_all(aside),
        Err(_) => fs::remove_dir_all(path),
    };
}
