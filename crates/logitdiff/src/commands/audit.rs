//! `logitdiff audit`

use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use logitdiff_core::internal::{refuse_overwriting, write_file};
use logitdiff_core::{Error, Result};
use logitdiff_sources::{Address, ProbeOutcome, Server, refuse_missing_prefix, tokenizer};
use logitdiff_text::{Reply, Vocabulary};

use crate::audit_report::AuditReport;
use crate::output;

/// A reply is held in memory, as a tree several times its size.
const MAX_BYTES: u64 = 1 << 30;
const SAVE_A_REPLY: &str = "Give the body of a server's reply as it came, for example from `curl -o reply.json`.";
const SAVE_A_REQUEST: &str = "Give --request the JSON body that was sent to the server.";

#[derive(clap::Args)]
pub struct Arguments {
    /// A saved reply or stream, - for standard input, or the URL of a server to probe
    #[arg(value_name = "REPLY|URL")]
    reply: PathBuf,
    /// The request that the reply answers. With a URL, it is sent in place of the probes
    #[arg(long, value_name = "FILE")]
    request: Option<PathBuf>,
    /// Check strings against ids: a tokenizer.json, a model's folder or a model's name
    #[arg(long, value_name = "PATH|MODEL")]
    tokenizer: Option<String>,
    /// Write the reply again, with its text made from its ids
    #[arg(long, value_name = "PATH", requires = "tokenizer")]
    repair: Option<PathBuf>,
    /// Write the report as JSON, to standard output alone if PATH is -
    #[arg(long, value_name = "PATH")]
    json: Option<PathBuf>,
}

impl Arguments {
    pub fn run(self) -> Result<i32> {
        self.refuse_overwriting()?;
        if self.reply.to_str().is_some_and(|source| source.contains(':') && !Address::matches(source)) {
            refuse_missing_prefix(&self.reply)?;
        }
        let vocabulary = self.tokenizer.as_deref().map(tokenizer::load).transpose()?;
        let url = self.reply.to_str().filter(|source| Address::matches(source)).map(Address::parse).transpose()?;
        let report = match (url, &self.request) {
            (Some(_), None) if self.repair.is_some() => {
                return Err(Error::new(
                    "--repair needs one reply, but probing a server gives many",
                    "Add --request FILE.",
                ));
            }
            (Some(address), None) => probe(&address, vocabulary.as_ref())?,
            (Some(address), Some(request)) => self.check(&send(&address, request)?, vocabulary.as_ref())?,
            (None, _) => self.check_saved(vocabulary.as_ref())?,
        };
        match &self.json {
            Some(path) if is_dash(path) => output::print(&report.to_json())?,
            Some(path) => {
                write_file(path, report.to_json().as_bytes()).and_then(|()| output::print(&report.to_terminal()))?
            }
            None => output::print(&report.to_terminal())?,
        }
        Ok(report.exit_code())
    }

    fn refuse_overwriting(&self) -> Result<()> {
        let (beside, tokenizer) = (request_beside(&self.reply), self.tokenizer.as_deref().map(tokenizer::local_file));
        let inputs = [&self.request, &beside, &tokenizer].into_iter().flatten().chain([&self.reply]);
        refuse_overwriting(self.repair.iter().chain(&self.json), inputs)
    }

    fn check_saved(&self, vocabulary: Option<&Vocabulary>) -> Result<AuditReport> {
        let mut reply = read(&self.reply, SAVE_A_REPLY, Reply::parse)?;
        let beside = request_beside(&self.reply).filter(|_| self.request.is_none());
        if let Some(request) = self.request.as_ref().or(beside.as_ref()) {
            reply = read(request, SAVE_A_REQUEST, |request| reply.with_request(request))?;
        }
        let mut report = self.check(&reply, vocabulary)?;
        if let Some(path) = beside {
            report.note(format!("Took the request from {path:?}; --request names another."));
        }
        Ok(report)
    }

    fn check(&self, reply: &Reply, vocabulary: Option<&Vocabulary>) -> Result<AuditReport> {
        let mut report = AuditReport::default();
        report.add(None, reply.audit(vocabulary));
        if let Some((path, vocabulary)) = self.repair.as_ref().zip(vocabulary) {
            let next_step = "Check the tokenizer, and ask the server for ids (vLLM: return_tokens_as_token_ids).";
            let repaired = reply
                .repair(vocabulary)
                .map_err(|error| Error::new(error.to_string(), next_step).in_file(self.reply.display()))?;
            write_file(path, &repaired)?;
            report.note(format!(
                "Wrote the repaired reply to {}. The findings are those of the original.",
                path.display()
            ));
        }
        Ok(report)
    }
}

fn probe(address: &Address, vocabulary: Option<&Vocabulary>) -> Result<AuditReport> {
    let mut report = AuditReport::default();
    for outcome in Server::connect(address, &output::observer())?.probe(vocabulary)? {
        match outcome {
            ProbeOutcome::Audited { probe, audit } => report.add(Some(probe), audit),
            ProbeOutcome::Refused { probe, complaint } => {
                report.note(format!("The probe {probe} was refused with {complaint}."))
            }
        }
    }
    Ok(report)
}

fn send(address: &Address, request: &Path) -> Result<Reply> {
    let request = read(request, SAVE_A_REQUEST, |bytes| {
        serde_json::from_slice(bytes.strip_prefix(b"\xef\xbb\xbf").unwrap_or(bytes))
    })?;
    Server::connect(address, &output::observer())?.replay(&request)
}

/// `NAME.request.json`, if it lies beside `NAME.reply.json` or `NAME.reply.sse`.
fn request_beside(reply: &Path) -> Option<PathBuf> {
    let name = reply.file_stem()?.to_str()?.strip_suffix(".reply")?;
    Some(reply.with_file_name(format!("{name}.request.json"))).filter(|path| path.is_file())
}

fn is_dash(path: &Path) -> bool {
    path.as_os_str() == "-"
}

fn read<T, E: ToString>(path: &Path, next_step: &str, parse: impl FnOnce(&[u8]) -> Result<T, E>) -> Result<T> {
    let name = if is_dash(path) { "standard input".into() } else { path.display().to_string() };
    let failed = |cause: String| Error::new(cause, next_step).in_file(&name);
    let too_large = || failed(format!("it is over the limit of {} MiB", MAX_BYTES >> 20));
    if path.metadata().is_ok_and(|file| file.len() > MAX_BYTES) {
        return Err(too_large());
    }
    let mut bytes = Vec::new();
    let mut fill = |source: &mut dyn Read| source.take(MAX_BYTES + 1).read_to_end(&mut bytes);
    let length =
        if is_dash(path) { fill(&mut io::stdin()) } else { File::open(path).and_then(|mut file| fill(&mut file)) };
    if length.map_err(|error| failed(error.to_string()))? as u64 > MAX_BYTES {
        return Err(too_large());
    }
    parse(&bytes).map_err(|error| failed(error.to_string()))
}
