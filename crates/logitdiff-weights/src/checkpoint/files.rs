//! Opens the files of a checkpoint, and reads their headers and its config.json.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde_json::Value;

use super::folder::{CONFIG, Shards, WHAT_TO_GIVE, name_of};
use logitdiff_files::formats::{self, Gguf, Lists, Unwrapped};
use logitdiff_files::model_files::read_json;
use logitdiff_files::tensor::Tensor;
use logitdiff_files::{Error, Result};

const QUANTISATION_CONFIG: &str = "quantize_config.json";
const TOKENIZER: &str = "tokenizer.json";
const MOST_OPEN_FILES: usize = 200;

#[derive(Default)]
pub struct Contents {
    pub tensors: BTreeMap<String, Tensor>,
    pub ggufs: Vec<Gguf>,
    /// Null where there is no config.json.
    pub config: Value,
    pub tokenizer: Option<PathBuf>,
    pub is_from_mlx: bool,
    /// Where its folder holds other weights too: the file that was read, and one that was not.
    pub choice: Option<(String, String)>,
}

pub fn read(path: &Path) -> Result<Contents> {
    let shards = Shards::of(path)?;
    let (files, first) = (&shards.files, &shards.files[0]);
    let mut contents = Contents {
        config: config_for(path, first)?,
        tokenizer: Some(first.with_file_name(TOKENIZER)).filter(|file| file.is_file()),
        ..Contents::default()
    };
    if let Some(other) = shards.passed_over.first() {
        contents.choice = Some((name_of(shards.index.as_ref().unwrap_or(first)), other.clone()));
    }
    for file in files {
        if !file.exists() && (files.len() > 1 || shards.index.is_some()) {
            let cause = format!("the shard {:?} is missing", name_of(file));
            return Err(Error::io(cause, "Download or copy it to the others."));
        }
        contents
            .add(file, files.len() <= MOST_OPEN_FILES)
            .map_err(|error| error.in_file(file.display()))?;
    }
    contents.require_all_parts()?;
    Ok(contents)
}

/// Every file that is read for the checkpoint at `path`. Of one that cannot be read, it gives those that are known.
pub fn files_of(path: &Path) -> Vec<PathBuf> {
    let Shards { mut files, index, .. } = Shards::of(path).unwrap_or_default();
    if let Some(first) = files.first() {
        let beside = [CONFIG, QUANTISATION_CONFIG, TOKENIZER].map(|name| first.with_file_name(name));
        files.extend(beside.into_iter().filter(|file| file.is_file()));
    }
    files.extend(index);
    if !path.is_dir() {
        files.push(path.to_owned());
    }
    files
}

impl Contents {
    fn add(&mut self, path: &Path, keep_open: bool) -> Result<()> {
        let file = Unwrapped::new(&logitdiff_files::open(path, keep_open)?)?;
        if formats::is_gguf(&file.head) {
            self.ggufs.push(Gguf::read(&file.source)?);
            return Ok(());
        }
        let records = formats::records(&file, Lists::AsOneRecord)?;
        let (_, records) = records.ok_or_else(|| formats::unreadable(&file.head, WHAT_TO_GIVE))?;
        for record in records {
            self.is_from_mlx |= record.metadata.get("format").is_some_and(|format| format == "mlx");
            for (name, tensor) in record.views {
                if self.tensors.insert(name.clone(), tensor).is_some() {
                    let next_step =
                        "Give one file. Shards that each hold a slice of every tensor must be merged first.";
                    return Err(Error::new(
                        format!("{name:?} is in another of the folder's files too"),
                        next_step,
                    ));
                }
            }
        }
        Ok(())
    }

    fn require_all_parts(&self) -> Result<()> {
        let stated = self
            .ggufs
            .first()
            .and_then(|gguf| gguf.metadata.get("split.count")?.as_u64());
        match stated {
            Some(parts) if parts > self.ggufs.len() as u64 => Err(Error::io(
                format!("it is one of {parts} parts, and the others are missing"),
                "Keep the parts in one folder, named as in model-00001-of-00003.gguf.",
            )),
            _ => Ok(()),
        }
    }
}

/// A lone file has the config.json beside it only if it is named as transformers names its own.
fn config_for(path: &Path, first_file: &Path) -> Result<Value> {
    let is_named_so = ["model", "pytorch_model"]
        .iter()
        .any(|start| name_of(path).starts_with(start));
    let config = first_file.with_file_name(CONFIG);
    if !config.is_file() || !(path.is_dir() || is_named_so) {
        return Ok(Value::Null);
    }
    let mut settings = read_json(&config)?;
    if !settings.is_object() {
        return Err(Error::new("it holds no settings", "It must be one JSON object.").in_file(config.display()));
    }
    let apart = first_file.with_file_name(QUANTISATION_CONFIG);
    if settings.get("quantization_config").is_none_or(Value::is_null) && apart.is_file() {
        settings["quantization_config"] = read_json(&apart)?;
    }
    Ok(settings)
}
