//! `logitdiff record`

use std::path::PathBuf;

use logitdiff_core::internal::refuse_overwriting;
use logitdiff_core::{Error, Precision, Result, Run};
use logitdiff_sources::{Imitation, Input, Model, Source};

use crate::output;
use crate::source_flags::SourceFlags;

/// What a model keeps when its output is named like JSON Lines: as much as a server gives.
const TOP_K_OF_LINES: usize = 20;

#[derive(clap::Args)]
pub struct Arguments {
    /// hf:MODEL, a server's URL, or a file of saved replies. Options follow after commas: hf:MODEL,device=cuda
    source: PathBuf,
    /// The file to write: safetensors for a model, or JSON Lines for a server or if it ends in .jsonl
    #[arg(short, long, value_name = "RUN")]
    output: PathBuf,
    /// Score the tokens of this run
    #[arg(long, value_name = "RUN", conflicts_with = "prompts")]
    like: Option<PathBuf>,
    /// The arithmetic that a model runs in (fp32 by default), or that a server is known to use
    #[arg(long, value_name = "P", value_parser = precision)]
    precision: Option<String>,
    /// Also store each block's output. With --layers=all, attention and MLP outputs too
    #[arg(long, value_name = "WHICH", num_args = 0..=1, require_equals = true, default_missing_value = "blocks", value_parser = ["blocks", "all"])]
    layers: Option<String>,
    /// How a model runs: eager, sdpa, batched, padded, chunked, decode, compiled or cuda-graph
    #[arg(long)]
    mode: Option<String>,
    #[command(flatten)]
    sources: SourceFlags,
}

impl Arguments {
    pub fn run(self) -> Result<i32> {
        refuse_overwriting([&self.output], [&self.source].into_iter().chain(&self.like).chain(&self.sources.prompts))?;
        let mut source = Source::parse(&self.source, self.sources.trust_remote_code)?;
        match &mut source {
            Source::Model(model) => self.configure(model)?,
            Source::Server(_) => {
                refuse(&[("--layers", self.layers.is_some()), ("--mode", self.mode.is_some())], "a server")?
            }
            Source::File(_) => {
                let flags = [
                    ("--layers", self.layers.is_some()),
                    ("--mode", self.mode.is_some()),
                    ("--like", self.like.is_some()),
                    ("--prompts", self.sources.prompts.is_some()),
                    ("--precision", self.precision.is_some()),
                ];
                refuse(&flags, "a file")?;
            }
        }
        let input = match &self.like {
            Some(run) => {
                let run = Run::open(run)?;
                if let Source::Model(model) = &mut source {
                    model.imitation = Imitation::of(&run, &Default::default());
                }
                Input::like(&run)?
            }
            None => Input::Prompts(self.sources.prompts.as_deref()),
        };
        let notes = source.record(&input, self.precision.as_deref(), &self.output, &output::observer())?;
        notes.iter().for_each(|note| output::print_note(note));
        Ok(0)
    }

    fn configure(&self, model: &mut Model) -> Result<()> {
        let options = [
            ("precision", &mut model.precision, &self.precision),
            ("mode", &mut model.mode, &self.mode),
            ("layers", &mut model.layers, &self.layers),
        ];
        for (name, option, flag) in options {
            if option.as_ref().zip(flag.as_ref()).is_some_and(|(option, flag)| option != flag) {
                return Err(Error::usage(
                    format!("--{name} and the source's own {name} differ"),
                    "Give only one of them.",
                ));
            }
            *option = option.take().or(flag.clone());
        }
        if self.output.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("jsonl")) {
            model.top_k.get_or_insert(TOP_K_OF_LINES);
        }
        Ok(())
    }
}

fn precision(name: &str) -> Result<String> {
    if name == "fp64" { Ok(name.into()) } else { name.parse::<Precision>().map(|precision| precision.to_string()) }
}

fn refuse(flags: &[(&str, bool)], source: &str) -> Result<()> {
    match flags.iter().find(|(_, given)| *given) {
        Some((flag, _)) => Err(Error::usage(
            format!("{flag} means nothing for {source}"),
            "Leave it out, or record a model with hf:MODEL.",
        )),
        None => Ok(()),
    }
}
