//! A recording that a user asked for: checks that its options suit its source, and writes the run.

use std::path::PathBuf;
use std::sync::Arc;

use logitdiff_core::internal::refuse_overwriting;
use logitdiff_core::{Error, Precision, Result, Run};

use crate::comparison::Given;
use crate::imitation::Imitation;
use crate::input::Input;
use crate::model::Model;
use crate::observer::Observer;
use crate::source::Source;

/// What a model keeps when its output is named like JSON Lines: as much as a server gives.
const TOP_K_OF_LINES: usize = 20;

pub struct Recording {
    pub source: PathBuf,
    pub output: PathBuf,
    /// The run whose tokens are scored.
    pub like: Option<Given>,
    pub prompts: Option<PathBuf>,
    /// As [`recording_precision`] spells it.
    pub precision: Option<String>,
    pub layers: Option<String>,
    pub mode: Option<String>,
    pub trust_remote_code: bool,
}

/// A precision's short name. A model can also run in fp64, which no candidate is judged by.
pub fn recording_precision(name: &str) -> Result<String> {
    match name.trim_start_matches("torch.") {
        "fp64" | "float64" => Ok("fp64".into()),
        _ => Ok(name.parse::<Precision>()?.to_string()),
    }
}

impl Recording {
    pub fn run(&self, observer: &Arc<dyn Observer>) -> Result<()> {
        let like_file = if let Some(Given::Named(path)) = &self.like {
            Some(path)
        } else {
            None
        };
        refuse_overwriting(
            [&self.output],
            [&self.source].into_iter().chain(like_file).chain(&self.prompts),
        )?;
        if self.like.is_some() && self.prompts.is_some() {
            return Err(Error::usage(
                "--like and --prompts both say what to score",
                "Give only one of them.",
            ));
        }
        let mut source = Source::parse(&self.source, self.trust_remote_code)?;
        self.apply_options(&mut source)?;
        let input = match &self.like {
            Some(Given::Named(path)) => imitate(&Run::open(path)?, &mut source)?,
            Some(Given::Open(run)) => imitate(run, &mut source)?,
            None => Input::Prompts(self.prompts.as_deref()),
        };
        for note in source.record(&input, self.precision.as_deref(), &self.output, observer)? {
            observer.note(&note);
        }
        Ok(())
    }

    fn apply_options(&self, source: &mut Source) -> Result<()> {
        let of_models = [("--layers", self.layers.is_some()), ("--mode", self.mode.is_some())];
        let of_scoring = [
            ("--like", self.like.is_some()),
            ("--prompts", self.prompts.is_some()),
            ("--precision", self.precision.is_some()),
        ];
        match source {
            Source::Model(model) => self.configure(model),
            Source::Server(_) => refuse(&of_models, "a server"),
            Source::File(_) => refuse(&of_models, "a file").and(refuse(&of_scoring, "a file")),
        }
    }

    fn configure(&self, model: &mut Model) -> Result<()> {
        let options = [
            ("precision", &mut model.precision, &self.precision),
            ("mode", &mut model.mode, &self.mode),
            ("layers", &mut model.layers, &self.layers),
        ];
        for (name, option, flag) in options {
            if option
                .as_ref()
                .zip(flag.as_ref())
                .is_some_and(|(option, flag)| option != flag)
            {
                return Err(Error::usage(
                    format!("--{name} and the source's own {name} differ"),
                    "Give only one of them.",
                ));
            }
            *option = option.take().or(flag.clone());
        }
        if self
            .output
            .extension()
            .is_some_and(|extension| extension.eq_ignore_ascii_case("jsonl"))
        {
            model.top_k.get_or_insert(TOP_K_OF_LINES);
        }
        Ok(())
    }
}

/// Sets a model up to be given what `run` was given.
fn imitate(run: &Run, source: &mut Source) -> Result<Input<'static>> {
    if let Source::Model(model) = source {
        model.imitation = Imitation::of(run, &Default::default());
    }
    Input::like(run)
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
