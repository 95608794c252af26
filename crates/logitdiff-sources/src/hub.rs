//! Where the Hugging Face libraries keep their files and their token, by the same environment variables.
//!
//! These rules must agree with Python's `huggingface_hub`, which fills the cache, and the `hf-hub` crate does not serve
//! for them. Its version 1.0 cannot be built without tokio, reqwest and hf-xet. Version 0.5 has a cache that builds
//! alone, but it ignores `HF_HUB_CACHE`, `XDG_CACHE_HOME` and `HF_TOKEN`, and finds a revision only through `refs/`,
//! where Python records no commit. Neither expands `~` or variables in a path.

use std::path::PathBuf;
use std::{env, fs};

use crate::http::variable;

/// The value of the first of these environment variables that is set.
fn first_of(names: &[&str]) -> Option<String> {
    names.iter().find_map(|name| variable(name))
}

/// The path in the first of these variables that is set. As in Python, a leading `~`, `$NAME` and `${NAME}` are
/// expanded, since a quoted or configured value still has them. A name that is not set stays as it is.
fn folder_in(names: &[&str]) -> Option<PathBuf> {
    let written = first_of(names)?;
    let expanded = shellexpand::env_with_context_no_errors(&written, |name| env::var(name).ok());
    let path = PathBuf::from(&*expanded);
    match path.strip_prefix("~") {
        Ok(rest) => Some(env::home_dir().unwrap_or_default().join(rest)),
        Err(_) => Some(path),
    }
}

/// The user's folder for caches.
pub fn caches() -> PathBuf {
    folder_in(&["XDG_CACHE_HOME"]).unwrap_or_else(|| env::home_dir().unwrap_or_default().join(".cache"))
}

fn home() -> PathBuf {
    folder_in(&["HF_HOME"]).unwrap_or_else(|| caches().join("huggingface"))
}

/// For other libraries' files.
pub fn assets() -> PathBuf {
    folder_in(&["HF_ASSETS_CACHE", "HUGGINGFACE_ASSETS_CACHE"]).unwrap_or_else(|| home().join("assets"))
}

pub fn is_offline() -> bool {
    first_of(&["HF_HUB_OFFLINE", "TRANSFORMERS_OFFLINE"]).is_some_and(|value| is_true(&value))
}

fn is_true(value: &str) -> bool {
    ["1", "true", "yes", "on"].contains(&&*value.to_lowercase())
}

pub fn token() -> Option<String> {
    if variable("HF_HUB_DISABLE_IMPLICIT_TOKEN").is_some_and(|value| is_true(&value)) {
        return None;
    }
    let file = folder_in(&["HF_TOKEN_PATH"]).unwrap_or_else(|| home().join("token"));
    let token = first_of(&["HF_TOKEN", "HUGGING_FACE_HUB_TOKEN"]).or_else(|| fs::read_to_string(file).ok())?;
    Some(token.trim().to_owned())
}

/// The folder of a model's files in the cache, which may hold only some of them. `revision` is a branch, tag or commit.
pub fn snapshot(model: &str, revision: Option<&str>) -> Option<PathBuf> {
    let cache = folder_in(&["HF_HUB_CACHE", "HUGGINGFACE_HUB_CACHE"]).unwrap_or_else(|| home().join("hub"));
    let folder = cache.join(format!("models--{}", model.replace('/', "--")));
    let revision = revision.unwrap_or("main");
    // A branch or a tag has a file in `refs` that holds its commit. A commit has none.
    let commit = fs::read_to_string(folder.join("refs").join(revision)).unwrap_or_else(|_| revision.to_owned());
    let snapshot = folder.join("snapshots").join(commit.trim());
    snapshot.is_dir().then_some(snapshot)
}
