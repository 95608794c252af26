//! Finds and opens the files of a checkpoint: one, a folder's, the shards of an index, or the parts of a split GGUF.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

use serde_json::Value;

use logitdiff_files as files;
use logitdiff_files::formats::{self, Gguf, Lists, Unwrapped};
use logitdiff_files::storage::read_failure;
use logitdiff_files::tensor::Tensor;
use logitdiff_files::{Error, Result};

/// A folder may hold a model in several forms, of which the first here is read.
const FORMS: [&[&str]; 4] = [&["safetensors"], &["gguf"], &["bin", "pt", "pth", "ckpt"], &["npz"]];
/// What trainers save beside the weights.
const NOT_WEIGHTS: [&str; 6] = [
    "training_args",
    "optimizer",
    "scheduler",
    "rng_state",
    "adapter_model",
    "mmproj",
];
const CONFIG: &str = "config.json";
const QUANTISATION_CONFIG: &str = "quantize_config.json";
const MOST_OPEN_FILES: usize = 200;
const WHAT_TO_GIVE: &str = "Give a model's folder, safetensors, GGUF, a torch file or npz.";

#[derive(Default)]
pub struct Contents {
    pub tensors: BTreeMap<String, Tensor>,
    pub ggufs: Vec<Gguf>,
    /// Null where there is no config.json.
    pub config: Value,
}

pub fn read(path: &Path) -> Result<Contents> {
    let paths = shards(path)?;
    let mut contents = Contents {
        config: config_for(path, &paths)?,
        ..Contents::default()
    };
    for file in &paths {
        if paths.len() > 1 && !file.exists() {
            let cause = format!("the shard {:?} is missing", name_of(file));
            return Err(Error::io(cause, "Download or copy it to the others."));
        }
        contents
            .add(file, paths.len() <= MOST_OPEN_FILES)
            .map_err(|error| error.in_file(file.display()))?;
    }
    let parts = contents
        .ggufs
        .first()
        .and_then(|gguf| gguf.metadata.get("split.count")?.parse::<usize>().ok());
    if let Some(parts) = parts.filter(|&parts| parts > contents.ggufs.len()) {
        let next_step = "Keep the parts in one folder, named as in model-00001-of-00003.gguf.";
        return Err(Error::io(
            format!("it is one of {parts} parts, and the others are missing"),
            next_step,
        ));
    }
    Ok(contents)
}

/// Every file that is read for the checkpoint at `path`. Of one that cannot be read, it gives those that are known.
pub fn files_of(path: &Path) -> Vec<PathBuf> {
    let mut files = shards(path).unwrap_or_default();
    if let Some(first) = files.first() {
        let settings = [CONFIG, QUANTISATION_CONFIG].map(|name| first.with_file_name(name));
        files.extend(settings.into_iter().filter(|file| file.is_file()));
    }
    if !path.is_dir() {
        files.push(path.to_owned());
    }
    files
}

fn shards(path: &Path) -> Result<Vec<PathBuf>> {
    if path.is_dir() {
        in_folder(path)
    } else if name_of(path).ends_with(".index.json") {
        in_index(path)
    } else {
        Ok(with_other_parts(path))
    }
}

impl Contents {
    fn add(&mut self, path: &Path, keep_open: bool) -> Result<()> {
        let file = Unwrapped::new(&files::open(path, keep_open)?)?;
        if formats::is_gguf(&file.head) {
            self.ggufs.push(Gguf::read(&file.source)?);
            return Ok(());
        }
        let records = formats::records(&file, Lists::AsOneRecord)?;
        let (_, records) = records.ok_or_else(|| formats::unreadable(&file.head, WHAT_TO_GIVE))?;
        for (name, tensor) in records.into_iter().flat_map(|record| record.views) {
            if self.tensors.insert(name.clone(), tensor).is_some() {
                let next_step = "Give one file. Shards that each hold a slice of every tensor must be merged first.";
                return Err(Error::new(
                    format!("{name:?} is in another of the folder's files too"),
                    next_step,
                ));
            }
        }
        Ok(())
    }
}

fn name_of(path: &Path) -> String {
    path.file_name().unwrap_or_default().to_string_lossy().into_owned()
}

fn in_folder(folder: &Path) -> Result<Vec<PathBuf>> {
    let entries = fs::read_dir(folder).and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect());
    let mut paths: Vec<PathBuf> = entries.map_err(|error| read_failure(&error))?;
    paths.retain(|path| {
        !name_of(path).starts_with('.') && !NOT_WEIGHTS.iter().any(|start| name_of(path).starts_with(start))
    });
    paths.sort();
    for extensions in FORMS {
        let ends_in = |path: &Path, after: &str| {
            extensions
                .iter()
                .any(|end| name_of(path).ends_with(&format!(".{end}{after}")))
        };
        if let Some(index) = paths.iter().find(|path| ends_in(path, ".index.json")) {
            return in_index(index);
        }
        let found: BTreeSet<Vec<PathBuf>> = paths
            .iter()
            .filter(|path| ends_in(path, ""))
            .map(|path| with_other_parts(path))
            .collect();
        if extensions == ["gguf"] && found.len() > 1 {
            return Err(Error::usage("the folder holds several GGUF files", "Give one of them."));
        }
        if !found.is_empty() {
            return Ok(found.into_iter().flatten().collect());
        }
    }
    Err(Error::new("the folder holds no weights", WHAT_TO_GIVE))
}

fn in_index(index: &Path) -> Result<Vec<PathBuf>> {
    let contents = read_json(index)?;
    let shards = contents["weight_map"]
        .as_object()
        .into_iter()
        .flatten()
        .filter_map(|(_, shard)| shard.as_str());
    let shards: BTreeSet<&str> = shards.collect();
    if shards.is_empty() {
        return Err(Error::new("it has no weight_map", "Give the model's folder.").in_file(index.display()));
    }
    Ok(shards.into_iter().map(|shard| index.with_file_name(shard)).collect())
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

/// A lone file has the config.json beside it only if it is named as transformers names its own.
fn config_for(path: &Path, files: &[PathBuf]) -> Result<Value> {
    let is_named_so = ["model", "pytorch_model"]
        .iter()
        .any(|start| name_of(path).starts_with(start));
    let config = files[0].with_file_name(CONFIG);
    if !config.is_file() || !(path.is_dir() || is_named_so) {
        return Ok(Value::Null);
    }
    let mut config = read_json(&config)?;
    let apart = files[0].with_file_name(QUANTISATION_CONFIG);
    if config.is_object() && config["quantization_config"].is_null() && apart.is_file() {
        config["quantization_config"] = read_json(&apart)?;
    }
    Ok(config)
}

fn read_json(path: &Path) -> Result<Value> {
    let parse = || {
        let file = Unwrapped::new(&files::open(path, true)?)?;
        if !files::json::matches(&file.head) {
            return Err(formats::unreadable(&file.head, "It must be JSON."));
        }
        let mut scanner = files::json::Scanner::new(&file.source);
        scanner.skip_while(files::json::is_between_records)?;
        let span = scanner.skip_value()?;
        // Python writes Infinity, as in Mamba's settings, which strict JSON lacks.
        let text = String::from_utf8_lossy(&scanner.bytes(span)?)
            .replace("-Infinity", "null")
            .replace("Infinity", "null");
        serde_json::from_str(&text).map_err(|error| Error::new(format!("the JSON is not valid: {error}"), "Mend it."))
    };
    parse().map_err(|error| error.in_file(path.display()))
}
