//! A server's URL, and the options that ride on it.

use std::time::Duration;

use logitdiff_core::{Error, Result};
use ureq::http::Uri;

use crate::source_options::SourceOptions;

const OPTIONS: [&str; 8] = [
    "model",
    "top_k",
    "generate",
    "tokenizer",
    "concurrency",
    "timeout",
    "retries",
    "key_env",
];
/// People paste the address of a route as often as that of the server.
const ROUTES: [&str; 9] = [
    "/api/generate",
    "/api/chat",
    "/v1/responses",
    "/v1/chat/completions",
    "/v1/completions",
    "/v1/models",
    "/v1",
    "/completion",
    "/generate",
];
const MAX_CONCURRENCY: usize = 256;
const MAX_TOKENS: usize = 1_000_000;

#[derive(Clone)]
pub struct Address {
    /// The URL that routes are added to.
    pub root: String,
    pub uri: Uri,
    pub model: Option<String>,
    pub top_k: Option<usize>,
    /// How many tokens the server generates after each prompt.
    pub generate: Option<usize>,
    /// The model whose tokenizer gives ids to what the server generates, if it cannot score given tokens.
    pub tokenizer: Option<String>,
    /// The most requests in flight, where the user has said.
    pub concurrency: Option<usize>,
    pub timeout: Duration,
    pub retries: u32,
    /// The environment variable that holds this server's key.
    pub key_env: Option<String>,
}

impl Address {
    pub fn matches(source: &str) -> bool {
        source
            .split_once("://")
            .is_some_and(|(scheme, _)| ["http", "https"].contains(&&*scheme.to_lowercase()))
    }

    pub fn parse(source: &str) -> Result<Self> {
        // Checked first, because later messages repeat the URL.
        let authority = source
            .split('/')
            .nth(2)
            .and_then(|rest| rest.split(",model=").next())
            .unwrap_or_default();
        if authority.contains('@') || source.contains('?') {
            return Err(Error::usage(
                "a server's URL may hold neither a password nor a query, since URLs are shown and stored",
                "Put the key in the environment variable LOGITDIFF_API_KEY.",
            ));
        }
        let (url, options) = SourceOptions::split(source, &OPTIONS)?;
        let url = url.trim_end_matches('/');
        let root = ROUTES
            .iter()
            .find_map(|route| url.strip_suffix(route))
            .unwrap_or(url)
            .to_owned();
        let uri = root
            .parse()
            .ok()
            .filter(|uri: &Uri| uri.host().is_some_and(|host| !host.is_empty()));
        Ok(Self {
            uri: uri.ok_or_else(|| {
                Error::usage("this is not a URL", "Write it like http://localhost:8000.").in_file(url)
            })?,
            root,
            model: options.text("model"),
            top_k: options.number("top_k", 1..=MAX_TOKENS)?,
            generate: options.number("generate", 0..=MAX_TOKENS)?,
            tokenizer: options.text("tokenizer"),
            concurrency: options.number("concurrency", 1..=MAX_CONCURRENCY)?,
            timeout: Duration::from_secs_f64(options.number("timeout", 0.001..=86_400.0)?.unwrap_or(120.0)),
            retries: options.number("retries", 0..=100)?.unwrap_or(5),
            key_env: options.text("key_env"),
        })
    }
}
