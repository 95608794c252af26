//! `record`: check that the options suit the source, and have it write its run.

use std::path::{Path, PathBuf};

use logitdiff_core::internal::json_line;
use logitdiff_core::{Error, Precision, Result, Run};
use logitdiff_files::atomic::AtomicFile;
use logitdiff_files::{Flag, message};

use crate::inputs::{Input, protect_inputs};
use crate::outputs::Outputs;
use crate::prompts::{Prompts, Sequences, needs_a_model};
use crate::scorer::{Request, RunOptions, Scorer, tokenized};
use crate::source::{Context, Given, Source};

/// What a model keeps when its output is named like JSON Lines: as much as a server gives.
const TOP_K_OF_LINES: usize = 20;

pub struct Recording {
    pub source: PathBuf,
    pub output: PathBuf,
    /// The run whose tokens are scored.
    pub like: Option<Given>,
    pub prompts: Prompts,
    /// As [`recording_precision`] spells it.
    pub precision: Option<String>,
    pub layers: Option<String>,
    pub mode: Option<String>,
}

/// A precision's short name. A model can also run in fp64, which no candidate is judged by.
pub fn recording_precision(name: &str) -> Result<String> {
    match name.trim_start_matches("torch.") {
        "fp64" | "float64" => Ok("fp64".into()),
        _ => Ok(name.parse::<Precision>()?.to_string()),
    }
}

impl Recording {
    pub fn run(&self, context: &Context) -> Result<()> {
        let like_file = if let Some(Given::Named(path)) = &self.like {
            Some(path)
        } else {
            None
        };
        let inputs = [&self.source].into_iter().chain(like_file).chain(self.prompts.file());
        let inputs: Vec<Input> = inputs.map(|path| Input::Source(path)).collect();
        protect_inputs(&[&self.output], &inputs)?;
        if let (Some(_), Some(flag)) = (&self.like, self.prompts.flag()) {
            return Err(Error::usage(
                message!("{} and {} both say what to score", Flag::named("like"), flag),
                "Give only one of them.",
            ));
        }
        let notes = match Source::open(Given::Named(self.source.clone()), context)? {
            Source::Scorer(scorer) => self.ask(scorer.as_ref())?,
            Source::Run(saved) => self.rewrite_as_lines(saved.run)?,
        };
        for note in notes {
            context.observer.note(&note);
        }
        Ok(())
    }

    fn ask(&self, scorer: &dyn Scorer) -> Result<Vec<String>> {
        let options = self.options_for(scorer)?;
        let (sequences, outputs) = match &self.like {
            Some(Given::Named(path)) => like(&Run::open(path)?)?,
            Some(Given::InMemory(run)) => like(run)?,
            Some(Given::Scorer(other)) => {
                return Err(Error::usage("it holds no tokens to score", "Give a run.").in_file(other.name()));
            }
            None => (self.prompts.read_or(scorer.abilities().prompts)?, Outputs::default()),
        };
        let sequences = match sequences.lack_a_long_one() {
            true if scorer.abilities().tokenizer.is_none() => return Err(needs_a_model()),
            true => tokenized(&sequences, scorer)?,
            false => sequences,
        };
        let request = Request {
            sequences: &sequences,
            options: &options,
            outputs: &outputs,
            tokenizer: None,
        };
        scorer.record(&request, &self.output)?.required(scorer)
    }

    fn options_for(&self, scorer: &dyn Scorer) -> Result<RunOptions> {
        if !scorer.abilities().is_model {
            self.refuse_options_of_models("a server")?;
        }
        let own = scorer.own_options();
        Ok(RunOptions {
            precision: one_of("precision", own.precision, &self.precision)?,
            mode: one_of("mode", own.mode, &self.mode)?,
            layers: one_of("layers", own.layers, &self.layers)?,
            top_k: own.top_k.or(is_json_lines(&self.output).then_some(TOP_K_OF_LINES)),
            ..own
        })
    }

    /// Saved replies, in any dialect, become our own JSON Lines.
    fn rewrite_as_lines(&self, run: Run) -> Result<Vec<String>> {
        self.refuse_options_of_models("a file")?;
        refuse_if(self.like.is_some(), "like", "a file")?;
        refuse_if(self.prompts.file().is_some(), "prompts", "a file")?;
        refuse_if(matches!(self.prompts, Prompts::WithALongOne), "long-prompt", "a file")?;
        refuse_if(self.precision.is_some(), "precision", "a file")?;
        let mut file = AtomicFile::create(&self.output)?;
        for sequence in &run.sequences {
            let Ok(line) = json_line(&run, sequence) else {
                let cause = "it holds logits already, so there is nothing to record";
                let next_step = "Give the file to `compare` as it is, or make it small with `pack`.";
                return Err(Error::usage(cause, next_step).in_file(self.source.display()));
            };
            file.append(line.as_bytes())?;
        }
        file.commit()?;
        Ok(run.notes)
    }

    fn refuse_options_of_models(&self, source: &str) -> Result<()> {
        refuse_if(self.layers.is_some(), "layers", source)?;
        refuse_if(self.mode.is_some(), "mode", source)
    }
}

fn like(run: &Run) -> Result<(Sequences, Outputs)> {
    Ok((Sequences::of_run(run)?, Outputs::like(run, &Default::default())))
}

/// An option may be given on the source or as a flag.
fn one_of(name: &'static str, on_source: Option<String>, as_flag: &Option<String>) -> Result<Option<String>> {
    if on_source.is_some() && as_flag.is_some() && on_source != *as_flag {
        return Err(Error::usage(
            message!("{} and the source's own {name} differ", Flag::named(name)),
            "Give only one of them.",
        ));
    }
    Ok(on_source.or(as_flag.clone()))
}

fn is_json_lines(path: &Path) -> bool {
    path.extension().unwrap_or_default().eq_ignore_ascii_case("jsonl")
}

fn refuse_if(is_given: bool, option: &'static str, source: &str) -> Result<()> {
    if is_given {
        let next_step = "Leave it out, or record a model with hf:MODEL.";
        let cause = message!("{} means nothing for {source}", Flag::named(option));
        return Err(Error::usage(cause, next_step));
    }
    Ok(())
}
