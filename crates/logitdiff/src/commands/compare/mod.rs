//! `logitdiff compare`

mod rules;
mod waiver;

use std::path::PathBuf;

use logitdiff_core::{Options, Precision, Result};
use logitdiff_files::printing::printable;
use logitdiff_sources::{Given, Input, Settings, compare, tokenizer};

use crate::report_flags::ComparisonFlags;
use crate::source_flags::SourceFlags;

#[derive(clap::Args)]
#[command(after_help = "Exit codes: 0 identical or noise, 1 diverged, 2 bad usage or input, 3 inconclusive.")]
pub struct Arguments {
    /// The run taken as the truth: a file, a folder, a golden, hf:MODEL or a server's URL
    reference: PathBuf,
    /// The run on trial, from any such source
    candidate: PathBuf,
    /// A correct run that differs from the reference as the candidate may. Its error is the noise floor
    #[arg(long, value_name = "RUN")]
    baseline: Vec<PathBuf>,
    /// The arithmetic that the candidate is meant to use: fp32, tf32, fp16, bf16, int8, fp8 or int4 [default: inferred]
    #[arg(long)]
    precision: Option<Precision>,
    /// Show tokens as text: a tokenizer.json, a model's folder or a model's name
    #[arg(long, value_name = "PATH|MODEL")]
    tokenizer: Option<String>,
    /// Pair a layer of the reference with one of another number or name in the candidate, such as 0=1
    #[arg(long, value_name = "FROM=TO", value_delimiter = ',', value_parser = parse_pair)]
    layer_map: Vec<(String, String)>,
    /// How many experts a router chooses, where the runs do not say
    #[arg(long, value_name = "N")]
    experts_per_token: Option<usize>,
    /// The weights that the candidate ran on, such as a GGUF file. They are checked, and the reference is run on them.
    /// --precision is then that of the activations: int8 where kernels round them to 8 bits
    #[arg(long, value_name = "FILE")]
    checkpoint: Option<PathBuf>,
    #[command(flatten)]
    sources: SourceFlags,
    #[command(flatten)]
    rules: rules::Arguments,
    #[command(flatten)]
    outputs: ComparisonFlags,
    #[command(flatten)]
    waiver: waiver::Arguments,
}

impl Arguments {
    pub fn run(self) -> Result<i32> {
        let tokenizer_file = self.tokenizer.as_deref().map(tokenizer::local_file);
        let others = [&tokenizer_file, &self.sources.prompts, &self.waiver.waivers];
        let sources = self.sides().chain(others.into_iter().flatten());
        let mut inputs: Vec<Input> = sources.map(|path| Input::Source(path)).collect();
        inputs.extend(self.checkpoint.as_deref().map(Input::Checkpoint));
        let outputs = self.outputs.open(&inputs)?;
        let exit_code = self.waiver.open()?;
        let settings = Settings {
            options: self.options(),
            prompts: self.sources.prompts()?,
            checkpoint: self.checkpoint.clone(),
            tokenizer: self.tokenizer.clone(),
            context: self.sources.context(),
        };
        let report = compare(self.sides().cloned().map(Given::Named).collect(), &settings)?;
        outputs.write(&report)?;
        let exit_code = exit_code(&report);
        let has_cause = exit_code != 0 && !report.findings().is_empty();
        let is_decoder = !report.reference_provenance().contains_key("inputs");
        if let Some(command) = self.diagnose_command().filter(|_| has_cause && is_decoder) {
            self.outputs
                .print_after_report(&format!("To name the cause, run:\n  {command}"))?;
        }
        Ok(exit_code)
    }

    fn sides(&self) -> impl Iterator<Item = &PathBuf> {
        [&self.reference, &self.candidate].into_iter().chain(&self.baseline)
    }

    /// Where the reference is a model, in which mistakes can be replayed.
    fn diagnose_command(&self) -> Option<String> {
        let reference = self
            .reference
            .to_str()
            .filter(|reference| reference.starts_with("hf:"))?;
        let mut words = vec!["logitdiff", "diagnose", reference, self.candidate.to_str()?];
        let precision = self.precision.map(|precision| precision.to_string());
        words.extend(precision.iter().flat_map(|precision| ["--precision", precision]));
        let of_sources = self.sources.words();
        words.extend(of_sources.iter().map(String::as_str));
        words.extend(
            self.checkpoint
                .iter()
                .filter_map(|path| path.to_str())
                .flat_map(|path| ["--checkpoint", path]),
        );
        Some(printable(&shlex::try_join(words).ok()?))
    }

    fn options(&self) -> Options {
        let mut options = self.rules.options();
        options.precision = self.precision;
        options.layer_map = self.layer_map.iter().cloned().collect();
        options.experts_per_token = self.experts_per_token;
        options
    }
}

fn parse_pair(pair: &str) -> Result<(String, String), &'static str> {
    pair.split_once('=')
        .map(|(from, to)| (from.trim().to_owned(), to.trim().to_owned()))
        .ok_or("write it as FROM=TO")
}
