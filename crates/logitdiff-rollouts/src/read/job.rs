//! A job's files, sorted into steps by the numbers in their names, and read one step at a time.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

use super::dump;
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
    steps: BTreeMap<Option<u64>, Vec<File>>,
}

struct File {
    path: PathBuf,
    rank: Option<u32>,
    /// Its path with every number taken out, which all files of one kind share.
    kind: String,
    /// The folders above it that are neither a step's nor a rank's.
    job: PathBuf,
}

impl Job {
    /// A file is a job of one step.
    pub fn open(path: &Path) -> Result<Self> {
        let mut steps: BTreeMap<Option<u64>, Vec<File>> = BTreeMap::new();
        if path.is_dir() {
            let mut paths = Vec::new();
            list(path, 0, &mut paths).map_err(|error| error.in_file(path.display()))?;
            for file in paths {
                let (step, file) = File::named(file, path);
                steps.entry(step).or_default().push(file);
            }
        } else {
            let file = File {
                path: path.to_owned(),
                rank: None,
                kind: String::new(),
                job: PathBuf::new(),
            };
            steps.insert(None, vec![file]);
        }
        Ok(Self {
            path: path.to_owned(),
            steps,
        })
    }

    pub fn step_count(&self) -> usize {
        self.steps.len()
    }

    /// Gives `take` each step's number and batch, in order. It returns the files that were passed over.
    pub fn for_each_step(
        &self,
        keys: &Keys,
        mut take: impl FnMut(Option<u64>, Batch) -> Result<()>,
    ) -> Result<Vec<PathBuf>> {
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
            whole.map_or(Ok(()), |batch| take(step, batch))?;
        }
        self.passed_over(&dumps, failures)
    }

    /// A job's folder holds much else. But a file that is named like its dumps must be one, unless it is a rank's that
    /// holds no logprobs, as those of early pipeline stages do not.
    fn passed_over(&self, dumps: &[&File], failures: Vec<(&File, Error)>) -> Result<Vec<PathBuf>> {
        if dumps.is_empty() {
            let is_named_like_a_dump = |file: &File| file.kind.contains("train") || file.rank.is_some();
            let likeliest = failures.into_iter().min_by_key(|(file, _)| !is_named_like_a_dump(file));
            return Err(likeliest.map_or_else(|| self.no_dumps(), |(_, error)| error));
        }
        let kinds: BTreeSet<&str> = dumps.iter().map(|file| file.kind.as_str()).collect();
        let ranks: BTreeSet<Option<u32>> = dumps.iter().map(|file| file.rank).collect();
        let mut passed_over = Vec::new();
        for (file, error) in failures {
            let is_idle_rank = error.kind() == ErrorKind::Mismatch && !ranks.contains(&file.rank);
            if kinds.contains(file.kind.as_str()) && !is_idle_rank {
                return Err(error);
            }
            passed_over.push(file.path.clone());
        }
        Ok(passed_over)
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

impl File {
    /// The step follows "step" anywhere in the path, or else is the first other number in the nearest name that has
    /// one. The rank follows "rank", or else is the second number of a name like `12_3.pt`.
    fn named(path: PathBuf, root: &Path) -> (Option<u64>, Self) {
        let relative = path.strip_prefix(root).unwrap_or(&path);
        let names: Vec<String> = relative
            .iter()
            .map(|name| name.to_string_lossy().to_lowercase())
            .collect();
        let numbers: Vec<Number> = names
            .iter()
            .enumerate()
            .rev()
            .flat_map(|(at, name)| numbers_in(at, name))
            .collect();
        let after = |word: &str| numbers.iter().find(|number| number.word.ends_with(word));
        let unnamed = || numbers.iter().filter(|number| !number.word.ends_with("rank"));
        let step = after("step").or_else(|| unnamed().next());
        let follows_step = |number: &&Number| {
            number.word.is_empty() && step.is_some_and(|step| number.name == step.name && number.start > step.start)
        };
        let rank = after("rank").or_else(|| unnamed().find(follows_step));

        let is_numbered = |at: usize| [step, rank].into_iter().flatten().any(|number| number.name == at);
        let folders = names[..names.len() - 1].iter().enumerate();
        let job = folders
            .filter(|&(at, _)| !is_numbered(at))
            .map(|(_, name)| name)
            .collect();
        let kind = names.join("/").replace(|letter: char| letter.is_ascii_digit(), "");
        let rank = rank.and_then(|rank| u32::try_from(rank.value).ok());
        (step.map(|step| step.value), Self { path, rank, kind, job })
    }
}

struct Number {
    value: u64,
    /// The text between the last number and this one, without the signs at its ends.
    word: String,
    /// Which name of the path it is in, and where.
    name: usize,
    start: usize,
}

fn numbers_in(name: usize, text: &str) -> Vec<Number> {
    let (mut numbers, mut start, mut word) = (Vec::new(), 0, "");
    for part in text
        .as_bytes()
        .chunk_by(|a, b| a.is_ascii_digit() == b.is_ascii_digit())
    {
        let part = &text[start..start + part.len()];
        match part.parse() {
            Ok(value) => numbers.push(Number {
                value,
                word: word.to_owned(),
                name,
                start,
            }),
            Err(_) => word = part.trim_matches(|letter: char| !letter.is_alphabetic()),
        }
        start += part.len();
    }
    numbers
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn steps_and_ranks_are_read_off_the_trainers_names() {
        let cases = [
            ("train_data_step120.jsonl", Some(120), None, ""),
            (
                "run_7/token_exports/step_4/rank_13.jsonl",
                Some(4),
                Some(13),
                "run_7/token_exports",
            ),
            ("train_data/12_3.pt", Some(12), Some(3), "train_data"),
            (
                "dumped_data/global_step_9_training_input.pkl",
                Some(9),
                None,
                "dumped_data",
            ),
            ("qwen3/5/batch.pt", Some(5), None, "qwen3"),
            ("rank0/40.pt", Some(40), Some(0), ""),
            ("rank_1.jsonl", None, Some(1), ""),
        ];
        for (path, step, rank, job) in cases {
            let (found, file) = File::named(Path::new("exp_004").join(path), Path::new("exp_004"));
            assert_eq!((found, file.rank, file.job.to_str()), (step, rank, Some(job)), "{path}");
        }
    }
}
