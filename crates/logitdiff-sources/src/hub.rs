//! Where the Hugging Face libraries keep their files and their token, by the same environment variables.

use std::path::PathBuf;
use std::{env, fs};

use crate::http::variable;

fn first_of(names: &[&str]) -> Option<String> {
    names.iter().find_map(|name| variable(name))
}

/// Python expands a leading `~` and other variables, which a quoted or configured value still has.
fn folder_in(names: &[&str]) -> Option<PathBuf> {
    let path = PathBuf::from(with_variables(&first_of(names)?));
    Some(
        path.strip_prefix("~")
            .map_or_else(|_| path.clone(), |rest| env::home_dir().unwrap_or_default().join(rest)),
    )
}

/// `$NAME` and `${NAME}` stay as they are where there is no such variable.
fn with_variables(text: &str) -> String {
    let mut parts = text.split('$');
    let mut expanded = parts.next().unwrap_or_default().to_owned();
    for part in parts {
        let end = part
            .find(|letter: char| !letter.is_ascii_alphanumeric() && letter != '_')
            .unwrap_or(part.len());
        let braced = part.strip_prefix('{').and_then(|inside| inside.split_once('}'));
        let (name, rest) = braced.unwrap_or(part.split_at(end));
        match env::var(name) {
            Ok(value) => expanded.extend([&value, rest]),
            Err(_) => expanded.extend(["$", part]),
        }
    }
    expanded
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
    let commit = fs::read_to_string(folder.join("refs").join(revision)).unwrap_or_else(|_| revision.to_owned());
    Some(folder.join("snapshots").join(commit.trim())).filter(|snapshot| snapshot.is_dir())
}
