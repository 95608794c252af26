//! Removes an earlier run's reports before this one starts. If this one then ends without a verdict, no CI step can
//! take the old green report for its own.

use std::ffi::OsString;
use std::fs::{self, File};
use std::io::Read;
use std::path::Path;

const FLAGS: [&str; 5] = ["--json", "--html", "--markdown", "--junit", "--positions"];

/// What the start of each kind of report holds. Any other file stays, since a mistyped command may name an input.
const MARKS: [&[&str]; 6] = [
    &["\"schema_version\"", "\"verdict\""],
    &["\"entries\"", "\"findings\""],
    &["<meta name=\"generator\" content=\"logitdiff\">"],
    &["### logitdiff: "],
    &["<testsuites name=\"logitdiff\""],
    &["\"max_rel_diff\"", "\"top1_margin\""],
];

/// It reads the raw arguments, since a command line that does not parse leaves no verdict either.
pub fn remove(arguments: &[OsString]) {
    for (index, argument) in arguments.iter().enumerate() {
        let text = argument.to_str().unwrap_or_default();
        let path = match text.split_once('=') {
            Some((flag, path)) if FLAGS.contains(&flag) => Some(Path::new(path)),
            _ if FLAGS.contains(&text) => arguments.get(index + 1).map(Path::new),
            _ => None,
        };
        // `/dev/stdout` may lead to a file that the shell has just opened.
        let file = path
            .filter(|path| !path.starts_with("/dev/std"))
            .and_then(|path| path.canonicalize().ok());
        if let Some(file) = file.filter(|file| is_report(file)) {
            // If it cannot be removed it cannot be replaced either, and that is reported.
            let _ = fs::remove_file(file);
        }
    }
}

fn is_report(path: &Path) -> bool {
    const START_BYTES: u64 = 1024;
    let mut start = Vec::new();
    let is_read = path.is_file()
        && File::open(path)
            .and_then(|file| file.take(START_BYTES).read_to_end(&mut start))
            .is_ok();
    let start = String::from_utf8_lossy(&start);
    is_read && MARKS.iter().any(|marks| marks.iter().all(|mark| start.contains(mark)))
}
