//! Reads each file's step and rank off the numbers in its path.
//!
//! A path may hold other numbers too, as `qwen2.5-7b_rollout_12.pt` does. So the step is the number after "step" or
//! "iter", or else the first that varies from file to file. The rank is the number after "rank", or else one that
//! directly follows the step, as in `12_3.pt`.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

const STEP_WORDS: [&str; 3] = ["step", "iter", "iteration"];

/// Steps are judged in this order. Some trainers count them anew in each epoch.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Step {
    pub epoch: Option<u64>,
    pub number: Option<u64>,
}

#[derive(Default)]
pub struct File {
    pub path: PathBuf,
    pub step: Step,
    pub rank: Option<u32>,
    /// Its path with every number taken out, which all files of one kind share.
    pub kind: String,
    /// The start of that, up to the step, where the step is in the file's own name.
    pub before_step: Option<String>,
    /// The folders above it that are neither a step's, an epoch's nor a rank's.
    pub job: PathBuf,
}

struct Number {
    value: u64,
    /// The text between the last number and this one, without the signs at its ends.
    word: String,
    /// Which name of the path it is in.
    name: usize,
    /// The path up to this number, with `#` for each earlier one. Numbers in the same slot mean the same.
    slot: String,
}

/// `paths` are all the files under `root`.
pub fn identify(paths: Vec<PathBuf>, root: &Path) -> Vec<File> {
    let mut values_in_slot: BTreeMap<String, BTreeSet<u64>> = BTreeMap::new();
    for path in &paths {
        for number in numbers_in(&names_in(path, root)) {
            values_in_slot.entry(number.slot).or_default().insert(number.value);
        }
    }
    let varies = |number: &Number| values_in_slot[&number.slot].len() > 1;
    paths.into_iter().map(|path| identify_one(path, root, varies)).collect()
}

fn identify_one(path: PathBuf, root: &Path, varies: impl Fn(&Number) -> bool) -> File {
    let names = names_in(&path, root);
    let mut numbers = numbers_in(&names);
    // The file's own name says more than its folders do.
    numbers.sort_by_key(|number| std::cmp::Reverse(number.name));
    let after = |word: &str| numbers.iter().position(|number| number.word.ends_with(word));

    let named_rank = after("rank");
    let mut others = (0..numbers.len()).filter(|&index| Some(index) != named_rank && Some(index) != after("epoch"));
    let step = STEP_WORDS
        .into_iter()
        .find_map(after)
        .or_else(|| is_step_and_rank(&names[names.len() - 1]).then_some(0))
        .or_else(|| others.clone().find(|&index| varies(&numbers[index])))
        .or_else(|| after("epoch").filter(|&index| varies(&numbers[index])))
        .or_else(|| others.next());
    let epoch = after("epoch").filter(|&index| Some(index) != step);
    let rank = named_rank.or_else(|| {
        let (own, next) = (&numbers[step?], numbers.get(step? + 1)?);
        (next.name == own.name && next.word.is_empty()).then_some(step? + 1)
    });

    let [step, epoch, rank] = [step, epoch, rank].map(|index| index.map(|index| &numbers[index]));
    let mut job = PathBuf::new();
    for (at, folder) in names[..names.len() - 1].iter().enumerate() {
        if ![step, epoch, rank]
            .into_iter()
            .flatten()
            .any(|number| number.name == at)
        {
            job.push(folder);
        }
    }
    File {
        path,
        step: Step {
            epoch: epoch.map(|epoch| epoch.value),
            number: step.map(|step| step.value),
        },
        rank: rank.and_then(|rank| u32::try_from(rank.value).ok()),
        kind: names.join("/").replace(|letter: char| letter.is_ascii_digit(), ""),
        before_step: step
            .filter(|step| step.name == names.len() - 1)
            .map(|step| step.slot.clone()),
        job,
    }
}

/// slime and miles write `12_3.pt`, where 12 is the step even if a folder holds no other.
fn is_step_and_rank(name: &str) -> bool {
    let stem = name.split('.').next().unwrap_or(name);
    matches!(stem.split_once('_'), Some((step, rank)) if step.parse::<u64>().is_ok() && rank.parse::<u64>().is_ok())
}

fn names_in(path: &Path, root: &Path) -> Vec<String> {
    let relative = path.strip_prefix(root).unwrap_or(path);
    relative
        .iter()
        .map(|name| name.to_string_lossy().to_lowercase())
        .collect()
}

fn numbers_in(names: &[String]) -> Vec<Number> {
    let (mut numbers, mut slot) = (Vec::new(), String::new());
    for (name, text) in names.iter().enumerate() {
        let (mut start, mut word) = (0, "");
        for bytes in text
            .as_bytes()
            .chunk_by(|a, b| a.is_ascii_digit() == b.is_ascii_digit())
        {
            let part = &text[start..start + bytes.len()];
            start += bytes.len();
            let Ok(value) = part.parse() else {
                word = part.trim_matches(|letter: char| !letter.is_alphabetic());
                slot += part;
                continue;
            };
            numbers.push(Number {
                value,
                word: word.to_owned(),
                name,
                slot: slot.clone(),
            });
            slot.push('#');
        }
        slot.push('/');
    }
    numbers
}

#[cfg(test)]
mod tests {
    use super::*;

    fn files(paths: &[&str]) -> Vec<File> {
        let root = Path::new("exp_004");
        identify(paths.iter().map(|path| root.join(path)).collect(), root)
    }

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
            let file = &files(&[path])[0];
            assert_eq!(
                (file.step.number, file.rank, file.job.to_str()),
                (step, rank, Some(job)),
                "{path}"
            );
        }
    }

    #[test]
    fn the_step_is_the_number_that_varies() {
        for paths in [
            ["qwen2.5-7b_rollout_9.pt", "qwen2.5-7b_rollout_10_final.pt"],
            ["2026-12-25_9.pt", "2026-12-25_10.pt"],
            ["2026-12-25_iter9.pt", "2026-12-26_iter10.pt"],
            ["9/batch_v2.pt", "10/batch_v2.pt"],
            ["epoch9.pt", "epoch10.pt"],
            ["9_0.pt", "10_0.pt"],
        ] {
            let steps: Vec<_> = files(&paths).iter().map(|file| file.step.number).collect();
            assert_eq!(steps, [Some(9), Some(10)], "{paths:?}");
        }
    }

    #[test]
    fn one_steps_ranks_stay_together_and_two_epochs_apart() {
        let ranks = files(&["12_0.pt", "12_1.pt"]);
        assert_eq!((ranks[0].step, ranks[1].rank), (ranks[1].step, Some(1)));
        for paths in [
            ["epoch1_iter5.pt", "epoch2_iter1.pt"],
            ["epoch1/step5.pt", "epoch2/step5.pt"],
        ] {
            let epochs = files(&paths);
            assert!(
                epochs[0].step < epochs[1].step && epochs[0].job == epochs[1].job,
                "{paths:?}"
            );
        }
    }
}
