//! Requests to one server, with its key, a time limit and retries.

use std::fmt::Display;
use std::hash::{BuildHasher, RandomState};
use std::io::{self, ErrorKind, Read};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::sleep;
use std::time::{Duration, SystemTime};

use logitdiff_core::{Error, Result};
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::Value;
use ureq::AsSendBody;
use ureq::http::{HeaderValue, Request};

use super::address::Address;
use super::redaction::redacted;
use crate::http::{self, variable};
use crate::observer::Observer;

/// 20 alternatives for each of 131,072 tokens are about 200 MB.
const MAX_REPLY_BYTES: u64 = 1 << 30;
const MOST_IDLE_CONNECTIONS: usize = 32;
const FIRST_PAUSE: Duration = Duration::from_millis(250);
const LONGEST_PAUSE: Duration = Duration::from_secs(30);
const LONGEST_RETRY_AFTER: Duration = Duration::from_secs(300);
/// A shorter key, such as `EMPTY`, could be a token's text, so it is only removed from error replies.
const DISTINCTIVE_KEY_LENGTH: usize = 12;

pub struct Client {
    address: Address,
    agent: ureq::Agent,
    key: Option<String>,
    /// A server that has never answered is more likely mistyped than restarting.
    has_answered: AtomicBool,
    observer: Arc<dyn Observer>,
}

pub struct Response {
    pub status: u16,
    pub body: Vec<u8>,
    pub retry_after: Option<Duration>,
    location: Option<String>,
}

impl Client {
    pub fn new(address: &Address, observer: &Arc<dyn Observer>) -> Result<Self> {
        let settings = http::settings(&address.uri, address.timeout)
            // A redirect could carry the key and the prompts to a place that the user did not name.
            .max_redirects(0)
            .max_idle_connections_per_host(address.concurrency.unwrap_or(MOST_IDLE_CONNECTIONS));
        let key = key(address).map_err(|error| error.in_file(&address.root))?;
        Ok(Self {
            address: address.clone(),
            agent: settings.build().new_agent(),
            key,
            has_answered: false.into(),
            observer: Arc::clone(observer),
        })
    }

    /// A route's JSON, or null if the server has no such route.
    pub fn get(&self, path: &str) -> Result<Value> {
        Ok(self.exchange(path, None, is_transient)?.json_if_ok())
    }

    /// The server's last word on a request, which may be a refusal.
    pub fn post(&self, path: &str, body: &dyn Display) -> Result<Response> {
        self.exchange(path, Some(body), is_transient)
    }

    /// Like [`Self::post`], for a request that is known to fail with HTTP 500 in a way that no retry mends.
    pub fn post_expecting_500(&self, path: &str, body: &dyn Display) -> Result<Response> {
        self.exchange(path, Some(body), |status| status != 500 && is_transient(status))
    }

    /// One try, for a caller that has a deadline and so makes its own retries. `keeps_reading` hears of each piece of the
    /// body as it comes. Once that returns false, the connection is closed.
    pub fn attempt(
        &self,
        path: &str,
        body: Option<&Value>,
        timeout: Duration,
        keeps_reading: &mut dyn FnMut() -> bool,
    ) -> Result<Response> {
        let body = body.map(|body| body as &dyn Display);
        let response = match self.send(path, body, timeout.min(self.address.timeout), keeps_reading) {
            Ok(response) if response.status == 429 => Ok(response),
            Ok(response) => self.admitted(response),
            Err(error) => Err(self.unreachable(&error)),
        };
        response.map_err(|error| error.at(path).in_file(&self.address.root))
    }

    pub fn has_key(&self) -> bool {
        self.key.is_some()
    }

    fn exchange(&self, path: &str, body: Option<&dyn Display>, retried: fn(u16) -> bool) -> Result<Response> {
        let (mut attempt, mut stalls) = (0, 0);
        loop {
            if self.observer.is_cancelled() {
                return Err(Error::interrupted());
            }
            let result = self.send(path, body, self.address.timeout, &mut || true);
            stalls += u32::from(result.as_ref().is_err_and(is_timeout));
            let trouble = match &result {
                Ok(response) if retried(response.status) && response.retry_after < Some(LONGEST_RETRY_AFTER) => {
                    Some((format!("HTTP {}", response.status), response.retry_after))
                }
                // Each stall costs the whole time limit, so it gets one more try and no more.
                Err(error) if self.has_answered.load(Ordering::Relaxed) && stalls < 2 => {
                    Some((self.describe(error), None))
                }
                _ => None,
            };
            let Some((cause, asked)) = trouble.filter(|_| attempt < self.address.retries) else {
                let result = result
                    .map_err(|error| self.unreachable(&error))
                    .and_then(|response| self.admitted(response));
                return result.map_err(|error| error.at(path).in_file(&self.address.root));
            };
            let pause = asked.unwrap_or_else(|| backoff(attempt));
            self.observer.note(&format!(
                "{}{path}: {cause}; trying again in {:.1} s.",
                self.address.root,
                pause.as_secs_f64()
            ));
            sleep(pause);
            attempt += 1;
        }
    }

    fn send(
        &self,
        path: &str,
        body: Option<&dyn Display>,
        timeout: Duration,
        keeps_reading: &mut dyn FnMut() -> bool,
    ) -> Result<Response, ureq::Error> {
        let mut request = Request::builder().uri(format!("{}{path}", self.address.root));
        if let Some(key) = &self.key {
            request = request.header("Authorization", format!("Bearer {key}"));
        }
        let mut reply = match body {
            Some(body) => {
                let request = request.method("POST").header("Content-Type", "application/json");
                self.run(request.body(body.to_string())?, timeout)
            }
            None => self.run(request.body(())?, timeout),
        }?;
        self.has_answered.store(true, Ordering::Relaxed);
        let header = |name| {
            reply
                .headers()
                .get(name)
                .and_then(|value| value.to_str().ok())
                .map(str::to_owned)
        };
        let (retry_after, location) = (
            header("retry-after").and_then(|value| retry_after(&value)),
            header("location"),
        );
        let is_stream = reply.body().mime_type() == Some("text/event-stream");
        let mut body = Vec::new();
        let reader = reply.body_mut().with_config().limit(MAX_REPLY_BYTES).reader();
        let read = read_in_pieces(reader, &mut body, keeps_reading);
        // What came of a stream before it broke is worth more than a retry: the audit names the cut.
        if let Some(error) = read.err().filter(|_| !is_stream || body.is_empty()) {
            return Err(error.into());
        }
        let mut response = Response {
            status: reply.status().as_u16(),
            body,
            retry_after,
            location,
        };
        self.remove_key(&mut response);
        Ok(response)
    }

    fn run(
        &self,
        request: Request<impl AsSendBody>,
        timeout: Duration,
    ) -> Result<ureq::http::Response<ureq::Body>, ureq::Error> {
        let request = self.agent.configure_request(request).timeout_global(Some(timeout));
        self.agent.run(request.build())
    }

    /// Servers quote a wrong key in their errors, and whatever they send may reach a message or a file.
    fn remove_key(&self, response: &mut Response) {
        let Some(key) = &self.key else { return };
        let location = response
            .location
            .as_ref()
            .and_then(|location| redacted(location.as_bytes(), key));
        if let Some(location) = location {
            response.location = Some(String::from_utf8_lossy(&location).into_owned());
        }
        if (key.len() >= DISTINCTIVE_KEY_LENGTH
            || response.status != 200
            || String::from_utf8_lossy(&response.body).contains("\"error\":"))
            && let Some(body) = redacted(&response.body, key)
        {
            response.body = body;
        }
    }

    /// Fails on the replies that no other request would fare better with.
    fn admitted(&self, response: Response) -> Result<Response> {
        match response.status {
            300..=399 => {
                let target = response
                    .location
                    .as_deref()
                    .and_then(|location| location.split('?').next());
                let cause = format!("the server redirects to {:?}", target.unwrap_or_default());
                Err(Error::of_source(
                    cause,
                    "Redirects are not followed. If you trust that address, give it instead.",
                ))
            }
            401 | 403 => {
                let name = self.address.key_env.as_deref().unwrap_or("LOGITDIFF_API_KEY");
                Err(response.refusal(format!(
                    "Put a key that the server accepts in the environment variable {name}."
                )))
            }
            429 => Err(response.refusal("Try again later, or add ,concurrency=1 to the URL.")),
            _ => Ok(response),
        }
    }

    fn describe(&self, error: &ureq::Error) -> String {
        match error {
            _ if is_timeout(error) => format!("no whole reply came within {} s", self.address.timeout.as_secs_f64()),
            ureq::Error::Io(error) if error.kind() == ErrorKind::UnexpectedEof => "the reply was cut off".into(),
            ureq::Error::Io(error) => error.to_string(),
            other => other.to_string(),
        }
    }

    fn unreachable(&self, error: &ureq::Error) -> Error {
        let next_step = if is_timeout(error) {
            "Check the server's log, or allow more seconds by adding ,timeout=600 to the URL."
        } else {
            "Check the address, and that the server is running."
        };
        Error::of_source(self.describe(error), next_step)
    }
}

impl Response {
    pub fn json_if_ok(&self) -> Value {
        serde_json::from_slice(&self.body)
            .ok()
            .filter(|_| self.status == 200)
            .unwrap_or_default()
    }

    /// Whether the body is an error, although the status says that all went well.
    pub fn hides_error(&self) -> bool {
        #[derive(Deserialize)]
        struct Body {
            error: Option<IgnoredAny>,
        }
        self.status == 200 && serde_json::from_slice::<Body>(&self.body).is_ok_and(|body| body.error.is_some())
    }

    /// The status and the server's own words, safe to print.
    pub fn complaint(&self) -> String {
        let body: Value = serde_json::from_slice(&self.body).unwrap_or_default();
        let said = [
            &body["error"]["message"],
            &body["error"],
            &body["message"],
            &body["detail"],
        ];
        let said = said
            .into_iter()
            .find_map(Value::as_str)
            .map_or_else(|| String::from_utf8_lossy(&self.body), Into::into);
        format!(
            "HTTP {}: {:?}",
            self.status,
            said.trim().chars().take(400).collect::<String>()
        )
    }

    pub fn refusal(&self, next_step: impl Into<logitdiff_files::Message>) -> Error {
        let verb = if self.hides_error() {
            "hides an error in"
        } else {
            "answers with"
        };
        Error::of_source(format!("the server {verb} {}", self.complaint()), next_step)
    }
}

fn read_in_pieces(
    mut reader: impl Read,
    body: &mut Vec<u8>,
    keeps_reading: &mut dyn FnMut() -> bool,
) -> io::Result<()> {
    let mut piece = vec![0; 1 << 16];
    loop {
        let length = match reader.read(&mut piece) {
            Err(error) if error.kind() == ErrorKind::Interrupted => continue,
            other => other?,
        };
        body.extend_from_slice(&piece[..length]);
        if length == 0 || !keeps_reading() {
            return Ok(());
        }
    }
}

fn key(address: &Address) -> Result<Option<String>> {
    // Most people have OpenAI's key in their environment, and it is meant for OpenAI alone.
    let is_openai = address.uri.scheme_str() == Some("https") && address.uri.host() == Some("api.openai.com");
    let key = match &address.key_env {
        Some(name) => Some(variable(name).ok_or_else(|| {
            Error::usage(
                "the environment variable that key_env names is not set",
                "Give the variable's name, not the key.",
            )
        })?),
        None => variable("LOGITDIFF_API_KEY").or_else(|| variable("OPENAI_API_KEY").filter(|_| is_openai)),
    };
    if key.as_ref().is_some_and(|key| HeaderValue::from_str(key).is_err()) {
        return Err(Error::usage(
            "the key holds a character that HTTP cannot send",
            "Look for a line break in it.",
        ));
    }
    Ok(key)
}

pub fn is_transient(status: u16) -> bool {
    matches!(status, 408 | 429 | 500 | 502 | 503 | 504 | 529)
}

fn is_timeout(error: &ureq::Error) -> bool {
    matches!(error, ureq::Error::Timeout(_))
}

/// Seconds, or a date.
fn retry_after(value: &str) -> Option<Duration> {
    let seconds = value
        .trim()
        .parse()
        .ok()
        .and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    seconds.or_else(|| {
        Some(
            httpdate::parse_http_date(value)
                .ok()?
                .duration_since(SystemTime::now())
                .unwrap_or_default(),
        )
    })
}

/// Doubles each time, with jitter so that parallel requests do not come back together.
pub fn backoff(attempt: u32) -> Duration {
    let jitter = (RandomState::new().hash_one(attempt) % 1000) as f64 / 2000.0;
    FIRST_PAUSE
        .saturating_mul(1 << attempt.min(16))
        .min(LONGEST_PAUSE)
        .mul_f64(1.0 + jitter)
}
