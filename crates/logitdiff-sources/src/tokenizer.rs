//! Finds what `--tokenizer` names: a `tokenizer.json`, a model's folder, or a model on the Hugging Face hub.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use logitdiff_core::{Error, Result};
use logitdiff_files::atomic::write_file;
use logitdiff_text::Vocabulary;
use ureq::config::RedirectAuthHeaders;
use ureq::http::Uri;

use crate::http::{self, variable};
use crate::hub;
use crate::source_options::SourceOptions;

const FILE: &str = "tokenizer.json";
/// The largest in use are about 35 MB.
const MAX_BYTES: u64 = 256 << 20;
const DOWNLOAD_TIMEOUT: Duration = Duration::from_secs(600);
const WHAT_TO_GIVE: &str = "Give a tokenizer.json, a folder that holds one, or a model's name such as \
    openai-community/gpt2. For another format, `AutoTokenizer.from_pretrained(MODEL).save_pretrained(FOLDER)` writes one.";

/// The bytes of every token id of the tokenizer `name`.
pub fn load(name: &str) -> Result<Vocabulary> {
    let name = name.strip_prefix("hf:").unwrap_or(name);
    if Path::new(name).exists() {
        return read(&local_file(name));
    }
    let (name, options) = SourceOptions::split(name, &["revision"])?;
    if Path::new(name).exists() || !is_model_name(name) {
        read(&local_file(name))
    } else {
        from_hub(name, options.text("revision").as_deref()).map_err(|error| error.in_file(name))
    }
}

/// The file that `name` stands for, if it is a path.
pub fn local_file(name: &str) -> PathBuf {
    let path = Path::new(name);
    if path.is_dir() {
        path.join(FILE)
    } else {
        path.to_owned()
    }
}

/// The bytes of each id, as the core takes them: of the tokenizer that was given, or else of a compared model's. A
/// model without a tokenizer.json can still be compared, with ids in place of text.
pub fn token_bytes(given: Option<Vocabulary>, model: Option<&str>) -> Option<Vec<Vec<u8>>> {
    let vocabulary = given.or_else(|| load(model?).ok())?;
    Some(
        (0..vocabulary.size() as u32)
            .map(|id| vocabulary.bytes(id).unwrap_or_default().to_vec())
            .collect(),
    )
}

fn read(path: &Path) -> Result<Vocabulary> {
    let failed = |cause: String| Error::new(cause, WHAT_TO_GIVE).in_file(path.display());
    if fs::metadata(path).is_ok_and(|file| file.len() > MAX_BYTES) {
        return Err(failed(format!(
            "the file is over {} MiB, too large for a tokenizer",
            MAX_BYTES >> 20
        )));
    }
    let contents = fs::read(path).map_err(|error| failed(error.to_string()))?;
    Vocabulary::from_tokenizer_json(&contents).map_err(|error| failed(error.to_string()))
}

/// Whether `name` is `MODEL` or `OWNER/MODEL`, so that a mistyped path is not sent to the hub.
fn is_model_name(name: &str) -> bool {
    let is_word = |part: &str| {
        part.starts_with(|letter: char| letter.is_ascii_alphanumeric())
            && part
                .chars()
                .all(|letter| letter.is_ascii_alphanumeric() || "-_.".contains(letter))
    };
    name.split('/').count() <= 2 && name.split('/').all(is_word) && !name.to_lowercase().ends_with(".json")
}

fn from_hub(model: &str, revision: Option<&str>) -> Result<Vocabulary> {
    let of_revision = revision.map_or_else(|| model.to_owned(), |revision| format!("{model}@{revision}"));
    // The hub's own cache is only read: a snapshot with one file in it would hide the user's complete one.
    let folder = hub::assets()
        .join("logitdiff")
        .join(of_revision.replace(['/', '\\'], "--"));
    let kept = folder.join(FILE);
    if let Some(snapshot) = hub::snapshot(model, revision)
        && snapshot.join(FILE).is_file()
    {
        return read(&snapshot.join(FILE));
    }
    if kept.is_file() {
        return read(&kept);
    }
    if hub::is_offline() {
        return Err(Error::new(
            "this is no file, is not in the Hugging Face cache, and HF_HUB_OFFLINE is set",
            WHAT_TO_GIVE,
        ));
    }
    let contents = download(model, revision.unwrap_or("main"))?;
    let vocabulary =
        Vocabulary::from_tokenizer_json(&contents).map_err(|error| Error::new(error.to_string(), WHAT_TO_GIVE))?;
    // A cache that cannot be written costs only another download.
    let _ = fs::create_dir_all(folder);
    let _ = write_file(kept, &contents);
    Ok(vocabulary)
}

fn download(model: &str, revision: &str) -> Result<Vec<u8>> {
    let unreachable = |cause: &dyn std::fmt::Display| {
        Error::new(
            format!("this is no file, and the hub cannot be reached: {cause}"),
            WHAT_TO_GIVE,
        )
    };
    let endpoint = variable("HF_ENDPOINT").unwrap_or_else(|| "https://huggingface.co".into());
    let url = format!(
        "{}/{model}/resolve/{}/{FILE}",
        endpoint.trim_end_matches('/'),
        revision.replace('/', "%2F")
    );
    let url: Uri = url.parse().map_err(|_| unreachable(&"HF_ENDPOINT is not a URL"))?;
    let settings = http::settings(&url, DOWNLOAD_TIMEOUT).redirect_auth_headers(RedirectAuthHeaders::SameHost);
    let mut request = settings.build().new_agent().get(url);
    if let Some(token) = hub::token() {
        request = request.header("Authorization", format!("Bearer {token}"));
    }
    let mut reply = request.call().map_err(|error| unreachable(&error))?;
    match reply.status().as_u16() {
        200 => reply
            .body_mut()
            .with_config()
            .limit(MAX_BYTES)
            .read_to_vec()
            .map_err(|error| unreachable(&error)),
        status @ (401 | 403) => Err(Error::new(
            format!("this is no file, and the hub has no such public model (HTTP {status})"),
            "Check the name. For a private or gated model, set HF_TOKEN.",
        )),
        status => Err(Error::new(
            format!("this is no file, and the hub gave no {FILE} (HTTP {status})"),
            WHAT_TO_GIVE,
        )),
    }
}
