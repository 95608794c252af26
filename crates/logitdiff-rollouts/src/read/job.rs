//! A job's files, sorted into steps by the numbers in their names, and read one step at a time.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

use super::dump;
use super::file_names::{File, Step, identify};
use super::layouts::Keys;
use crate::batch::Batch;
use logitdiff_files::names::natural_key;
use logitdiff_files::storage::read_failure;
use logitdiff_files::{Error, ErrorKind, Result};

const EXTENSIONS: [&str; 10] = [
    "jsonl",
    "ndjson",
    "json",
    "pt",
    "pth",
    "pkl",
    "pickle",
    "npz",
    "safetensors",
    "gz",
];
/// prime-rl's files lie four folders under a job's. The limit also ends a circle of links.
const DEEPEST: usize = 6;

pub struct Job {
    path: PathBuf,
    /// By step. Files without a number come first.
    steps: BTreeMap<Step, Vec<File>>,
}

/// What a job's folder holds, or lacks, besides its sound steps.
#[derive(Default)]
pub struct Leftovers {
    /// The files that are no dumps.
    pub passed_over: Vec<PathBuf>,
    /// Why the first dump that could not be used could not.
    pub damage: Option<Error>,
    /// The first step that lacks ranks which other steps have, and those ranks.
    pub missing_ranks: Option<(Option<u64>, Vec<u32>)>,
}

impl Job {
    /// A file is a job of one step.
    pub fn open(path: &Path) -> Result<Self> {
        let mut steps: BTreeMap<Step, Vec<File>> = BTreeMap::new();
        if path.is_dir() {
            let mut paths = Vec::new();
            list(path, 0, &mut paths).map_err(|error| error.in_file(path.display()))?;
            for file in identify(paths, path) {
                steps.entry(file.step).or_default().push(file);
            }
        } else {
            let file = File {
                path: path.to_owned(),
                ..File::default()
            };
            steps.insert(Step::default(), vec![file]);
        }
        Ok(Self {
            path: path.to_owned(),
            steps,
        })
    }

    pub fn step_count(&self) -> usize {
        self.steps.len()
    }

    /// Gives `take` each step's number and batch, in order. It goes on past a damaged dump, since a job that is
    /// still running has a half-written one, and that must not hide an earlier failure.
    pub fn for_each_step(
        &self,
        keys: &Keys,
        mut take: impl FnMut(Option<u64>, Batch) -> Result<()>,
    ) -> Result<Leftovers> {
        let mut leftovers = Leftovers::default();
        let mut dumps: Vec<&File> = Vec::new();
        let mut failures: Vec<(&File, Error)> = Vec::new();
        for (&step, files) in &self.steps {
            let mut whole: Option<Batch> = None;
            for file in files {
                match dump::read(&file.path, keys) {
                    Ok(mut batch) => {
                        self.refuse_second_job(dumps.first().copied(), file)?;
                        batch
                            .responses
                            .iter_mut()
                            .for_each(|response| response.rank = file.rank);
                        whole.get_or_insert_default().append(batch);
                        dumps.push(file);
                    }
                    Err(error) => failures.push((file, error)),
                }
            }
            match whole.map_or(Ok(()), |batch| take(step.number, batch)) {
                Err(error) if error.kind() == ErrorKind::Format => {
                    leftovers.damage.get_or_insert(error);
                }
                taken => taken?,
            }
        }
        self.sort_out(&dumps, failures, &mut leftovers)?;
        leftovers.missing_ranks = missing_ranks(&dumps);
        Ok(leftovers)
    }

    /// A job's folder holds much else. But a file that is named like its dumps must be one, unless it is a rank's that
    /// holds no logprobs, as those of early pipeline stages do not.
    fn sort_out(&self, dumps: &[&File], failures: Vec<(&File, Error)>, leftovers: &mut Leftovers) -> Result<()> {
        if dumps.is_empty() {
            let is_named_like_a_dump = |file: &File| file.kind.contains("train") || file.rank.is_some();
            let likeliest = failures.into_iter().min_by_key(|(file, _)| !is_named_like_a_dump(file));
            return Err(likeliest.map_or_else(|| self.no_dumps(), |(_, error)| error));
        }
        let kinds: BTreeSet<&str> = dumps.iter().map(|file| file.kind.as_str()).collect();
        let ranks: BTreeSet<Option<u32>> = dumps.iter().map(|file| file.rank).collect();
        let starts: BTreeSet<&String> = dumps.iter().filter_map(|file| file.before_step.as_ref()).collect();
        for (file, error) in failures {
            let is_named_alike = if error.kind() == ErrorKind::Mismatch {
                // The file is sound, and holds something else.
                kinds.contains(file.kind.as_str()) && ranks.contains(&file.rank)
            } else {
                kinds.contains(file.kind.as_str())
                    || file.before_step.as_ref().is_some_and(|start| starts.contains(start))
            };
            if is_named_alike {
                leftovers.damage.get_or_insert(error);
            } else {
                leftovers.passed_over.push(file.path.clone());
            }
        }
        Ok(())
    }

    fn refuse_second_job(&self, first: Option<&File>, file: &File) -> Result<()> {
        let Some(first) = first.filter(|first| first.job != file.job) else {
            return Ok(());
        };
        let cause = format!(
            "it holds the dumps of several jobs, such as {:?} and {:?}",
            first.job, file.job
        );
        Err(Error::usage(cause, "Give the folder of one of them.").in_file(self.path.display()))
    }

    fn no_dumps(&self) -> Error {
        let next_step = format!(
            "Give a folder with files that end in one of: {}.",
            EXTENSIONS.join(", ")
        );
        Error::new("the folder holds no dumps", next_step).in_file(self.path.display())
    }
}

fn missing_ranks(dumps: &[&File]) -> Option<(Option<u64>, Vec<u32>)> {
    let mut ranks_of_step: BTreeMap<Step, BTreeSet<u32>> = BTreeMap::new();
    for file in dumps {
        if let Some(rank) = file.rank {
            ranks_of_step.entry(file.step).or_default().insert(rank);
        }
    }
    let all_ranks: BTreeSet<u32> = ranks_of_step.values().flatten().copied().collect();
    let (step, ranks) = ranks_of_step.iter().find(|(_, ranks)| ranks.len() < all_ranks.len())?;
    Some((step.number, all_ranks.difference(ranks).copied().collect()))
}

fn list(folder: &Path, depth: usize, files: &mut Vec<PathBuf>) -> Result<()> {
    let entries = fs::read_dir(folder).and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect());
    let mut paths: Vec<PathBuf> = entries.map_err(|error| read_failure(&error).in_file(folder.display()))?;
    let name = |path: &PathBuf| path.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
    paths.retain(|path| !name(path).starts_with('.'));
    paths.sort_by_cached_key(|path| natural_key(&name(path)));
    for path in paths {
        if path.is_dir() && depth < DEEPEST {
            list(&path, depth + 1, files)?;
        } else if path.is_file()
            && name(&path)
                .rsplit_once('.')
                .is_some_and(|(_, end)| EXTENSIONS.contains(&end))
        {
            files.push(path);
        }
    }
    Ok(())
}
