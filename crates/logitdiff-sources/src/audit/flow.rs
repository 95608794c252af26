//! Gets the replies that are to be audited, checks them, and repairs one if asked.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use logitdiff_core::internal::refuse_overwriting;
use logitdiff_core::{Error, Result};
use logitdiff_files::atomic::write_file;
use logitdiff_files::{Flag, Message, Spelling, message};
use logitdiff_text::{Reply, Vocabulary};

use super::document::Document;
use super::report::AuditReport;
use crate::observer::Observer;
use crate::servers::{Address, ProbeOutcome, Server};
use crate::source::refuse_missing_prefix;
use crate::tokenizer;

const SAVE_A_REPLY: &str = "Give the body of a server's reply as it came, for example from `curl -o reply.json`.";
const REQUEST: Flag = Flag::named("request");
const REPAIR: Flag = Flag::named("repair");

pub struct Audit {
    /// Its name may be a server's URL.
    pub reply: Document,
    /// To a server, it is sent in place of the probes.
    pub request: Option<Document>,
    pub tokenizer: Option<String>,
    /// Where to write the reply again, with its text made from its ids.
    pub repair: Option<PathBuf>,
    pub spelling: Spelling,
}

impl Audit {
    /// `report_file` is where the caller will write the report, which must be none of the audit's own files.
    pub fn run(&self, report_file: Option<&Path>, observer: &Arc<dyn Observer>) -> Result<AuditReport> {
        self.refuse_overwriting(report_file)?;
        if self.repair.is_some() && self.tokenizer.is_none() {
            return Err(Error::usage(
                message!("{} needs the bytes of each id", REPAIR),
                message!("Give {} too.", Flag::named("tokenizer")),
            ));
        }
        let address = self.address()?;
        let vocabulary = self.tokenizer.as_deref().map(tokenizer::load).transpose()?;
        match (address, &self.request) {
            (Some(_), None) if self.repair.is_some() => Err(Error::new(
                message!("{} needs one reply, but a server's audit sends many requests", REPAIR),
                message!("Give the one to send with {}.", REQUEST),
            )),
            (Some(address), None) => probe(&address, vocabulary.as_ref(), observer),
            (Some(address), Some(request)) => self.check(&send(&address, request, observer)?, vocabulary.as_ref()),
            (None, _) => self.check_saved(vocabulary.as_ref()),
        }
    }

    fn refuse_overwriting(&self, report_file: Option<&Path>) -> Result<()> {
        let beside = self.request_beside();
        let tokenizer = self.tokenizer.as_deref().map(tokenizer::local_file);
        let request = self.request.as_ref().and_then(Document::path);
        let inputs = [self.reply.path(), request, beside.as_deref(), tokenizer.as_deref()];
        refuse_overwriting(
            self.repair.as_deref().into_iter().chain(report_file),
            inputs.into_iter().flatten(),
        )
    }

    /// None unless the reply is to come from a server.
    fn address(&self) -> Result<Option<Address>> {
        let Some(name) = self.reply.path().and_then(Path::to_str) else {
            return Ok(None);
        };
        if Address::matches(name) {
            return Address::parse(name).map(Some);
        }
        if name.contains(':') {
            refuse_missing_prefix(Path::new(name))?;
        }
        Ok(None)
    }

    /// `NAME.request.json`, if it lies beside `NAME.reply.json` or `NAME.reply.sse`.
    fn request_beside(&self) -> Option<PathBuf> {
        let reply = self.reply.path()?;
        let name = reply.file_stem()?.to_str()?.strip_suffix(".reply")?;
        Some(reply.with_file_name(format!("{name}.request.json"))).filter(|path| path.is_file())
    }

    fn check_saved(&self, vocabulary: Option<&Vocabulary>) -> Result<AuditReport> {
        let mut reply = self.reply.parse(SAVE_A_REPLY, Reply::parse)?;
        let beside = if self.request.is_none() {
            self.request_beside().map(Document::Named)
        } else {
            None
        };
        if let Some(request) = self.request.as_ref().or(beside.as_ref()) {
            reply = request.parse(save_a_request(), |request| reply.with_request(request))?;
        }
        let mut report = self.check(&reply, vocabulary)?;
        if let Some(path) = beside.as_ref().and_then(Document::path) {
            let flag = REQUEST.spelled(self.spelling);
            report.note(format!("Took the request from {path:?}; {flag} names another."));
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
                .map_err(|error| Error::new(error.to_string(), next_step).in_file(self.reply.name()))?;
            write_file(path, &repaired)?;
            report.note(format!(
                "Wrote the repaired reply to {}. The findings are those of the original.",
                path.display()
            ));
        }
        Ok(report)
    }
}

fn save_a_request() -> Message {
    message!("Give {} the JSON body that was sent to the server.", REQUEST)
}

fn probe(address: &Address, vocabulary: Option<&Vocabulary>, observer: &Arc<dyn Observer>) -> Result<AuditReport> {
    let mut report = AuditReport::default();
    for outcome in Server::connect(address, observer)?.probe(vocabulary, None)? {
        match outcome {
            ProbeOutcome::Audited { probe, audit } => report.add(Some(probe), audit),
            ProbeOutcome::Refused { probe, complaint } => {
                report.note(format!("The probe {probe} was refused with {complaint}."))
            }
        }
    }
    Ok(report)
}

fn send(address: &Address, request: &Document, observer: &Arc<dyn Observer>) -> Result<Reply> {
    let request = request.parse(save_a_request(), |bytes| {
        serde_json::from_slice(bytes.strip_prefix(b"\xef\xbb\xbf").unwrap_or(bytes))
    })?;
    Server::connect(address, observer)?.replay(&request)
}
