//! Sends single requests, one try at a time.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::{Duration, Instant};

use logitdiff_core::{Error, Result};
use logitdiff_text::Severity;
use serde_json::{Value, json};

use super::ask::{Ask, Wire};
use super::dialect::Dialect;
use super::features::{Adapter, Features, adapters_of};
use super::reading::{Generation, Refusal, read};
use crate::observer::Observer;
use crate::servers::address::Address;
use crate::servers::client::{Client, backoff, is_transient};
use crate::servers::probes::ProbeOutcome;
use crate::servers::route::TOP_KS;
use crate::servers::server::{Engine, Server};

/// For the small routes beside those that generate.
const SHORT_TIMEOUT: Duration = Duration::from_secs(10);
const ACCEPTED_DRAFTS_METRIC: &str = "vllm:spec_decode_num_accepted_tokens_total";

pub struct LiveServer {
    server: Server,
    adapters: Vec<Adapter>,
}

pub enum Attempt {
    Answered(Result<Generation, Refusal>),
    /// The server asks for patience, as by HTTP 429.
    Busy {
        pause: Duration,
    },
    /// The connection failed, which may or may not be the end of the server.
    Dropped(Error),
    /// No answer came, even after as many tries as the user allows.
    Lost(Error),
}

impl LiveServer {
    pub fn connect(url: &str, observer: &Arc<dyn Observer>) -> Result<Self> {
        if !Address::matches(url) {
            let next_step = match url.contains(':') && !url.contains("://") {
                true => format!("For a server, write http://{url}."),
                false => "Give a running server, like http://localhost:8000.".to_owned(),
            };
            return Err(Error::usage("this is not a URL", next_step).in_file(url));
        }
        let mut address = Address::parse(url)?;
        let models = Client::new(&address, observer)?.get("/v1/models")?;
        let cards = models["data"].as_array().map_or(&[][..], Vec::as_slice);
        address.model = address.model.or_else(|| only_base_of_adapters(cards));
        let server = Server::connect(&address, observer)?;
        Ok(Self {
            adapters: adapters_of(&server, cards),
            server,
        })
    }

    pub fn root(&self) -> &str {
        &self.server.address.root
    }

    /// The most requests in flight, where the user has said.
    pub fn concurrency(&self) -> Option<usize> {
        self.server.address.concurrency
    }

    /// The environment variable that holds the key, if one is sent.
    pub fn key_variable(&self) -> Option<&str> {
        let name = self.server.address.key_env.as_deref().unwrap_or("LOGITDIFF_API_KEY");
        self.server.client.has_key().then_some(name)
    }

    /// Ollama knows its context only once a request has loaded the model.
    pub fn features(&self) -> Features {
        let mut features = Features::of(&self.server, self.adapters.len());
        features.speculates |= self.accepted_drafts().is_some();
        features
    }

    pub fn take_notes(&self) -> Vec<String> {
        self.server.take_notes()
    }

    /// The dialects to try, each with a number of alternatives, the best first.
    pub fn dialects(&self) -> Vec<(Dialect, usize)> {
        let counts = self.server.address.top_k.map_or(TOP_KS.into(), |count| vec![count]);
        let mut dialects = Vec::new();
        for dialect in Dialect::all_of(self.server.engine) {
            dialects.extend(counts.iter().map(|&count| (dialect, count)));
        }
        dialects
    }

    /// With its BOS. None where the server has no such route.
    pub fn tokenize(&self, text: &str) -> Option<Vec<u32>> {
        self.server.tokenize(text).ok().flatten()
    }

    pub fn wire(&self, ask: &Ask, (dialect, alternatives): (Dialect, usize)) -> Wire {
        let Wire { path, body } = dialect.wire(ask, alternatives);
        let mut body = self.server.request(body);
        match ask.adapter.and_then(|index| self.adapters.get(index)) {
            Some(Adapter::Named(name)) if dialect == Dialect::Sglang => body["lora_path"] = name.as_str().into(),
            Some(Adapter::Named(name)) => body["model"] = name.as_str().into(),
            Some(&Adapter::Numbered { id, scale }) => body["lora"] = json!([{"id": id, "scale": other_than(scale)}]),
            None => {}
        }
        Wire { path, body }
    }

    /// `earlier_tries` counts those of this request that were `Busy`. `keeps_reading` hears of each piece of the reply
    /// as it comes, and hangs up by returning false.
    pub fn attempt(
        &self,
        wire: &Wire,
        (dialect, alternatives): (Dialect, usize),
        timeout: Duration,
        earlier_tries: u32,
        keeps_reading: &mut dyn FnMut() -> bool,
    ) -> Attempt {
        let Server { client, address, .. } = &self.server;
        let (may_try_again, start) = (earlier_tries < address.retries, Instant::now());
        let busy = |asked: Option<Duration>| Attempt::Busy {
            pause: asked.unwrap_or_else(|| backoff(earlier_tries)),
        };
        let response = match client.attempt(wire.path, Some(&wire.body), timeout, keeps_reading) {
            Ok(response) => response,
            Err(error) if start.elapsed() < address.timeout => return Attempt::Dropped(error),
            Err(error) => return Attempt::Lost(error),
        };
        match response.status {
            429 => busy(response.retry_after),
            // The engine itself has failed, which another try would only hide.
            500 => Attempt::Answered(read(&response, dialect, alternatives)),
            status if is_transient(status) && may_try_again => busy(response.retry_after),
            status if is_transient(status) => Attempt::Lost(response.refusal("Check the server's log.")),
            _ => Attempt::Answered(read(&response, dialect, alternatives)),
        }
    }

    /// How many drafted tokens vLLM has accepted since it started, for all clients. None where it drafts none.
    pub fn accepted_drafts(&self) -> Option<usize> {
        if self.server.engine != Engine::Vllm {
            return None;
        }
        let response = self
            .server
            .client
            .attempt("/metrics", None, SHORT_TIMEOUT, &mut || true);
        let metrics = String::from_utf8(response.ok()?.body).ok()?;
        let lines = metrics.lines().filter(|line| line.starts_with(ACCEPTED_DRAFTS_METRIC));
        let counts = lines.filter_map(|line| line.rsplit(' ').next()?.parse::<f64>().ok());
        counts.reduce(|sum, count| sum + count).map(|sum| sum as usize)
    }

    /// Gives every adapter another scale for all clients, or else the one that it had at first. Returns what was sent.
    pub fn set_adapter_scales(&self, are_changed: bool) -> Result<Wire> {
        let mut scales = Vec::new();
        for adapter in &self.adapters {
            if let &Adapter::Numbered { id, scale } = adapter {
                scales.push(json!({"id": id, "scale": if are_changed { other_than(scale) } else { scale }}));
            }
        }
        let (path, body) = ("/lora-adapters", Value::from(scales));
        // Not even Ctrl-C may keep the scales from being put back, so this makes its own retries.
        let send = || {
            self.server
                .client
                .attempt(path, Some(&body), SHORT_TIMEOUT, &mut || true)
        };
        let mut response = send();
        for earlier_tries in 0..self.server.address.retries {
            if response.as_ref().is_ok_and(|own| !is_transient(own.status)) {
                break;
            }
            std::thread::sleep(backoff(earlier_tries));
            response = send();
        }
        let response = response?;
        if response.status != 200 {
            return Err(response.refusal("Check the adapters' scales.").at(path));
        }
        Ok(Wire { path, body })
    }

    /// The checks of the audit that find an error in the server's replies by `deadline`.
    pub fn failed_audit_checks(&self, deadline: Instant) -> Result<BTreeSet<&'static str>> {
        let mut address = self.server.address.clone();
        address.retries = 0;
        address.timeout = deadline.saturating_duration_since(Instant::now()) + Duration::from_secs(1);
        address.top_k = None;
        let mut failed = BTreeSet::new();
        for outcome in Server::connect(&address, &self.server.observer)?.probe(None, Some(deadline))? {
            if let ProbeOutcome::Audited { audit, .. } = outcome {
                let errors = audit.findings.iter().filter(|own| own.severity == Severity::Error);
                failed.extend(errors.map(|finding| finding.check));
            }
        }
        Ok(failed)
    }

    /// The URL as `compare` and `audit` take it, with the model that was chosen here.
    pub fn source(&self, as_given: &str) -> String {
        match &self.server.model {
            Some(model) if !self.adapters.is_empty() && !as_given.contains(",model=") => {
                format!("{as_given},model={model}")
            }
            _ => as_given.to_owned(),
        }
    }
}

/// A server with one model and its adapters leaves no doubt about which is meant.
fn only_base_of_adapters(cards: &[Value]) -> Option<String> {
    let base = cards.iter().find_map(|card| card["parent"].as_str())?;
    let is_of_base = |card: &Value| card["id"] == base || card["parent"] == base;
    cards.iter().all(is_of_base).then(|| base.to_owned())
}

fn other_than(scale: f64) -> f64 {
    if scale == 0.0 { 1.0 } else { 0.0 }
}
