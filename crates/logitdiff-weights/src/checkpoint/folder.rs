//! Which files make up a checkpoint: one, a folder's, the shards of an index, or the parts of a split GGUF.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

use logitdiff_files::model_files::read_json;
use logitdiff_files::storage::read_failure;
use logitdiff_files::{Error, Result};

pub const WHAT_TO_GIVE: &str = "Give a model's folder, safetensors, GGUF, a torch file or npz.";
pub const CONFIG: &str = "config.json";
/// transformers loads the first of these that a folder has.
const LOADED_BY_TRANSFORMERS: [&str; 4] = [
    "model.safetensors",
    "model.safetensors.index.json",
    "pytorch_model.bin",
    "pytorch_model.bin.index.json",
];
/// A folder with none of those may hold a model in several forms, of which the first here is read.
const FORMS: [&[&str]; 4] = [&["safetensors"], &["gguf"], &["bin", "pt", "pth", "ckpt"], &["npz"]];
/// What trainers save beside the weights.
const NOT_WEIGHTS: [&str; 7] = [
    ".",
    "training_args",
    "optimizer",
    "scheduler",
    "rng_state",
    "adapter_model",
    "mmproj",
];

#[derive(Default)]
pub struct Shards {
    pub files: Vec<PathBuf>,
    pub index: Option<PathBuf>,
    /// The folder's other files of weights.
    pub passed_over: Vec<String>,
}

impl Shards {
    pub fn of(path: &Path) -> Result<Self> {
        if path.is_dir() {
            Self::in_folder(path)
        } else if name_of(path).ends_with(".index.json") {
            Self::in_index(path)
        } else {
            Ok(Self {
                files: with_other_parts(path),
                ..Self::default()
            })
        }
    }

    fn in_folder(folder: &Path) -> Result<Self> {
        let mut paths = Vec::new();
        for entry in fs::read_dir(folder).map_err(|error| read_failure(&error))? {
            let path = entry.map_err(|error| read_failure(&error))?.path();
            if !NOT_WEIGHTS.iter().any(|start| name_of(&path).starts_with(start)) {
                paths.push(path);
            }
        }
        paths.sort();
        let mut shards = match loaded_by_transformers(folder) {
            Some(path) => Self::of(&path)?,
            None => Self::of_first_form(&paths)?,
        };
        let read: BTreeSet<&PathBuf> = shards.files.iter().collect();
        for path in &paths {
            if !read.contains(path) && FORMS.iter().any(|form| has_ending(path, form, "")) {
                shards.passed_over.push(name_of(path));
            }
        }
        Ok(shards)
    }

    fn of_first_form(paths: &[PathBuf]) -> Result<Self> {
        for extensions in FORMS {
            if let Some(index) = paths.iter().find(|path| has_ending(path, extensions, ".index.json")) {
                return Self::in_index(index);
            }
            let mut sets = BTreeSet::new();
            for path in paths.iter().filter(|path| has_ending(path, extensions, "")) {
                sets.insert(with_other_parts(path));
            }
            if extensions == ["gguf"] && sets.len() > 1 {
                return Err(Error::usage("the folder holds several GGUF files", "Give one of them."));
            }
            if !sets.is_empty() {
                return Ok(Self {
                    files: sets.into_iter().flatten().collect(),
                    ..Self::default()
                });
            }
        }
        Err(Error::new("the folder holds no weights", WHAT_TO_GIVE))
    }

    fn in_index(index: &Path) -> Result<Self> {
        let listed: BTreeMap<String, String> =
            serde_json::from_value(read_json(index)?["weight_map"].take()).unwrap_or_default();
        if listed.is_empty() {
            return Err(Error::new("it has no weight_map", "Give the model's folder.").in_file(index.display()));
        }
        let names: BTreeSet<&String> = listed.values().collect();
        Ok(Self {
            files: names.into_iter().map(|name| index.with_file_name(name)).collect(),
            index: Some(index.to_owned()),
            passed_over: Vec::new(),
        })
    }
}

/// config.json may name another file than the usual ones.
fn loaded_by_transformers(folder: &Path) -> Option<PathBuf> {
    let config = read_json(&folder.join(CONFIG)).unwrap_or_default();
    let names = config
        .get("transformers_weights")
        .and_then(|name| name.as_str())
        .into_iter()
        .chain(LOADED_BY_TRANSFORMERS);
    names.map(|name| folder.join(name)).find(|path| path.is_file())
}

pub fn name_of(path: &Path) -> String {
    path.file_name().unwrap_or_default().to_string_lossy().into_owned()
}

fn has_ending(path: &Path, extensions: &[&str], after: &str) -> bool {
    extensions
        .iter()
        .any(|extension| name_of(path).ends_with(&format!(".{extension}{after}")))
}

/// All three of `model-00002-of-00003.gguf`.
fn with_other_parts(path: &Path) -> Vec<PathBuf> {
    const MOST_PARTS: usize = 100_000;
    let name = name_of(path);
    let parts = || {
        let (before, after) = name.rsplit_once("-of-")?;
        let ((stem, own), (total, extension)) = (before.rsplit_once('-')?, after.split_once('.')?);
        let count = total.parse().ok().filter(|count| (1..MOST_PARTS).contains(count))?;
        let first = usize::from(own.parse::<usize>().ok()? > 0);
        let part = |number| format!("{stem}-{number:0width$}-of-{total}.{extension}", width = own.len());
        // Some number their parts from 0, up to the total.
        let first = if path.with_file_name(part(0)).exists() {
            0
        } else {
            first
        };
        let last = if first == 0 && !path.with_file_name(part(count)).exists() {
            count - 1
        } else {
            count
        };
        Some((first..=last).map(|number| path.with_file_name(part(number))).collect())
    };
    parts().unwrap_or_else(|| vec![path.to_owned()])
}
