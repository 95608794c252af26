//! From a path to a run: files, folders, pipes and `FILE#NAME`.

use std::fs;
use std::path::{Path, PathBuf};

use super::assemble::{names, run_from_tensors, top};
use super::contents::{Contents, Part};
use super::detect::{self, Context};
use super::joining::append;
use super::options::ReadOptions;
use crate::run::Run;
use logitdiff_files as files;
use logitdiff_files::names::natural_key;
use logitdiff_files::storage::read_failure;
use logitdiff_files::tensor::Tensors;
use logitdiff_files::{Error, Result};

/// Up to this many files of a folder are kept open.
const OPEN_FILES: usize = 32;

/// What a folder's runs may be called. Their format is still told by content.
const EXTENSIONS: &[&str] = &[
    "safetensors",
    "npy",
    "npz",
    "pt",
    "pth",
    "refpt",
    "bin",
    "pkl",
    "pickle",
    "json",
    "jsonl",
    "ndjson",
    "sse",
    "gguf",
    "kld",
    "gz",
];

pub fn open(given: &Path) -> Result<Run> {
    let name = given.display().to_string();
    let (path, options) = split_choice(given);
    let run = match path.is_dir() {
        true => open_folder(&name, path, &options),
        false => parse_file(path, &options, true).and_then(|contents| contents.into_run(&name, &options)),
    };
    let paths = Vec::from_iter(std::path::absolute(path));
    run.map(|run| Run { paths, ..run })
        .map_err(|error| error.in_file(&name))
}

/// Splits `FILE#NAME`, unless the whole of it is a path that exists.
pub fn split_choice(given: &Path) -> (&Path, ReadOptions) {
    let text = given.to_str().filter(|_| !given.exists()).unwrap_or_default();
    let mut splits = text
        .rmatch_indices('#')
        .map(|(at, _)| (Path::new(&text[..at]), &text[at + 1..]));
    match splits.find(|(path, name)| path.exists() && !name.is_empty()) {
        Some((path, name)) => (
            path,
            ReadOptions {
                select: Some(name.to_owned()),
            },
        ),
        None => (given, ReadOptions::default()),
    }
}

pub fn parse_file(path: &Path, options: &ReadOptions, keep_open: bool) -> Result<Contents> {
    detect::parse(
        &files::open(path, keep_open)?,
        &Context {
            options,
            path: Some(path),
        },
    )
}

fn open_folder(name: &str, folder: &Path, options: &ReadOptions) -> Result<Run> {
    let (files, others) = list_folder(folder)?;
    let mut whole = if files.iter().any(|path| is_named_for_a_role(path)) {
        run_from_tensors(name, tensor_of_each(&files)?, options)?
    } else {
        sequences_of_each(name, &files, options)?
    };
    if let Some(first) = others.first().and_then(|path| path.file_name()) {
        let count = others.len();
        whole.notes.push(format!(
            "Passed over {count} of the folder's entries, such as {first:?}, that are not named like runs."
        ));
    }
    Ok(whole)
}

fn sequences_of_each(name: &str, files: &[PathBuf], options: &ReadOptions) -> Result<Run> {
    let mut whole = Run {
        name: name.to_owned(),
        ..Run::default()
    };
    for path in files {
        let file = path.display().to_string();
        let run =
            parse_file(path, options, files.len() <= OPEN_FILES).and_then(|contents| contents.into_run(&file, options));
        run.and_then(|run| append(&mut whole, run))
            .map_err(|error| error.in_file(&file))?;
    }
    Ok(whole)
}

/// Whether the file is called like a tensor that is no run by itself, such as `input_ids.npy` or `layers.3.pt`.
fn is_named_for_a_role(path: &Path) -> bool {
    let stem = stem(path);
    names::is_input(&stem) || names::is_own_state(&stem) || top::is_ids(&stem)
}

/// The one tensor of each file, under the file's name.
fn tensor_of_each(files: &[PathBuf]) -> Result<Tensors> {
    let mut all = Tensors::default();
    for path in files {
        let in_file = |error: Error| error.in_file(path.display());
        let contents = parse_file(path, &ReadOptions::default(), files.len() <= OPEN_FILES).map_err(in_file)?;
        let tensor = match &contents.parts[..] {
            [Part::Tensors(_, tensors)] if tensors.views.len() == 1 => tensors.views.values().next(),
            _ => None,
        };
        let Some(tensor) = tensor.filter(|_| !all.views.contains_key(&stem(path))) else {
            let cause = "the folder has a file for each tensor, but this file is not one further tensor";
            return Err(in_file(Error::new(cause, "Move it out of the folder.")));
        };
        all.views.insert(stem(path), tensor.clone());
    }
    Ok(all)
}

fn stem(path: &Path) -> String {
    path.file_stem().unwrap_or_default().to_string_lossy().into_owned()
}

/// A folder's runs in natural order, and its other entries.
pub fn list_folder(folder: &Path) -> Result<(Vec<PathBuf>, Vec<PathBuf>)> {
    let entries = fs::read_dir(folder).and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect());
    let mut paths: Vec<PathBuf> = entries.map_err(|error| read_failure(&error))?;
    let name = |path: &PathBuf| path.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
    let has = |ending: &str| paths.iter().any(|path| name(path).ends_with(ending));
    if folder.join("config.json").exists() && (has("model.safetensors") || has("model.bin") || has(".index.json")) {
        let next_step = format!("To run the model, give it as hf:{}.", folder.display());
        return Err(Error::new(
            "this folder is a model checkpoint, not the logits that a model gave",
            next_step,
        ));
    }
    let is_companion =
        |name: &str| name.starts_with('.') || name.ends_with(".request.json") || name.ends_with("-tokens.bin");
    paths.retain(|path| !is_companion(&name(path)));
    paths.sort_by_cached_key(|path| (natural_key(&name(path)), path.clone()));
    let (runs, others): (Vec<_>, Vec<_>) = paths
        .into_iter()
        .partition(|path| path.is_file() && is_named_like_a_run(path));
    if runs.is_empty() {
        let next_step = format!(
            "Give a file, or a folder whose files end in one of: {}.",
            EXTENSIONS.join(", ")
        );
        return Err(Error::new("the folder holds no runs", next_step));
    }
    Ok((runs, others))
}

pub fn is_named_like_a_run(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
    let describes_runs = ["tokenizer", "config.json", "meta", "prompts."]
        .iter()
        .any(|start| name.starts_with(start));
    let is_text = name.ends_with(".json") || name.ends_with(".jsonl");
    !(describes_runs && is_text)
        && name
            .rsplit_once('.')
            .is_some_and(|(_, ending)| EXTENSIONS.contains(&ending))
}
