//! `logitdiff audit`

use std::path::PathBuf;

use logitdiff_core::Result;
use logitdiff_files::Spelling;
use logitdiff_files::atomic::write_file;
use logitdiff_sources::{Audit, Document};

use crate::output;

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
        let audit = Audit {
            reply: Document::Named(self.reply),
            request: self.request.map(Document::Named),
            tokenizer: self.tokenizer,
            repair: self.repair,
            spelling: Spelling::Command,
        };
        let report = audit.run(self.json.as_deref(), &output::observer())?;
        if let Some(path) = &self.json {
            if path.as_os_str() == "-" {
                output::print(&report.to_json())?;
                return Ok(report.exit_code());
            }
            write_file(path, report.to_json().as_bytes())?;
        }
        output::print(&report.to_terminal("--json"))?;
        Ok(report.exit_code())
    }
}
