//! Decides who is asked for what. A plan is built once, and not changed afterwards.

use std::sync::Arc;

use logitdiff_core::{Error, Result};
use logitdiff_files::message;

use super::checkpoint::Checkpoint;
use super::settings::Settings;
use crate::outputs::layers_held_by;
use crate::prompts::{Prompts, Sequences, needs_a_model};
use crate::scorer::{RunOptions, Scorer, Weights};
use crate::source::Source;

/// The places in a list of sides. Any baselines follow.
pub const REFERENCE: usize = 0;
pub const CANDIDATE: usize = 1;

pub struct Plan {
    pub sources: Vec<Source>,
    /// For each source, how it is run if it is a scorer.
    pub options: Vec<RunOptions>,
    pub tokens: Tokens,
    /// The first side that has a tokenizer. It reads the prompts for those that have none.
    pub tokenizer: Option<Arc<dyn Scorer>>,
    pub checkpoint: Option<Checkpoint>,
    pub purpose: Purpose,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Purpose {
    Verdict,
    /// A search follows, so the candidate's file is kept for the worker to read.
    Search,
}

/// Where the tokens that all sides score come from.
pub enum Tokens {
    /// Every side is a run already.
    NotNeeded,
    /// A run that was given holds them.
    OfARun(Sequences),
    /// A run that was given lacks them, and the user has said which prompts made it.
    OfPrompts(Sequences),
    /// No run was given. This side runs the prompts first, and the others score the tokens of its run.
    OfFirstRun { side: usize, prompts: Sequences },
}

impl Plan {
    /// `sources` is the reference, the candidate and then any baselines.
    pub fn new(sources: Vec<Source>, purpose: Purpose, settings: &Settings) -> Result<Self> {
        let tokens = choose_tokens(&sources, &settings.prompts)?;
        let checkpoint = match &settings.checkpoint {
            Some(path) => Some(Checkpoint::check(path, &sources[REFERENCE], &settings.context)?),
            None => None,
        };
        let layers = shared_layers(&sources);
        let mut options = Vec::new();
        for (side, source) in sources.iter().enumerate() {
            let Some(model) = source.model() else {
                options.push(RunOptions::default());
                continue;
            };
            let own = model.own_options();
            // The stated precision is the candidate's, which a baseline shares and the reference does not.
            let stated_precision = settings.options.precision.filter(|_| side != REFERENCE);
            // The candidate is on trial, so it runs afresh and on its own weights.
            let is_trusted = side != CANDIDATE;
            options.push(RunOptions {
                precision: own
                    .precision
                    .or(stated_precision.map(|precision| precision.to_string())),
                layers: own.layers.or(layers.clone()),
                weights: checkpoint.as_ref().filter(|_| is_trusted).map(Checkpoint::weights),
                may_be_cached: is_trusted,
                ..own
            });
        }
        let mut scorers = sources.iter().filter_map(Source::scorer);
        let tokenizer = scorers.find(|scorer| scorer.abilities().tokenizer.is_some()).cloned();
        Ok(Self {
            sources,
            options,
            tokens,
            tokenizer,
            checkpoint,
            purpose,
        })
    }

    pub fn tokenizer_name(&self) -> Option<String> {
        self.tokenizer.as_ref()?.abilities().tokenizer
    }

    pub fn reference_weights(&self) -> Option<&Weights> {
        self.options[REFERENCE].weights.as_ref()
    }
}

fn choose_tokens(sources: &[Source], prompts: &Prompts) -> Result<Tokens> {
    if sources.iter().all(|source| source.run().is_some()) {
        return match prompts.flag() {
            Some(flag) => Err(Error::usage(
                message!("{} has nothing to run, since every side is a file", flag),
                "Leave it out.",
            )),
            None => Ok(Tokens::NotNeeded),
        };
    }
    let abilities = || {
        sources
            .iter()
            .filter_map(Source::scorer)
            .map(|scorer| scorer.abilities())
    };
    if matches!(prompts, Prompts::WithALongOne) && abilities().all(|own| own.tokenizer.is_none()) {
        return Err(needs_a_model());
    }
    let read_prompts = || prompts.read_or(abilities().find_map(|own| own.prompts));
    let by_priority: Vec<usize> = [CANDIDATE, REFERENCE]
        .into_iter()
        .chain(CANDIDATE + 1..sources.len())
        .collect();
    let mut lack_of_tokens = None;
    for run in by_priority.iter().filter_map(|&side| sources[side].run()) {
        match (Sequences::of_run(run), prompts.flag()) {
            (Ok(_), Some(flag)) => {
                let cause = "it holds its own tokens, and they are the ones that the other side must score";
                return Err(Error::usage(cause, message!("Leave out {}.", flag)).in_file(&run.name));
            }
            (Ok(sequences), _) => return Ok(Tokens::OfARun(sequences)),
            (Err(error), _) => lack_of_tokens = lack_of_tokens.or(Some(error)),
        }
    }
    match (lack_of_tokens, prompts) {
        (Some(error), Prompts::BuiltIn) => Err(error),
        (Some(_), _) => Ok(Tokens::OfPrompts(read_prompts()?)),
        (None, _) => {
            let generates = |&side: &usize| {
                sources[side]
                    .scorer()
                    .is_some_and(|scorer| scorer.abilities().generates)
            };
            let side = by_priority.into_iter().find(generates).unwrap_or(CANDIDATE);
            Ok(Tokens::OfFirstRun {
                side,
                prompts: read_prompts()?,
            })
        }
    }
}

/// Where one model is asked for its layers, or the candidate holds them, every model keeps them.
fn shared_layers(sources: &[Source]) -> Option<String> {
    for model in sources.iter().filter_map(Source::model) {
        if let Some(layers) = model.own_options().layers {
            return Some(layers);
        }
    }
    layers_held_by(sources[CANDIDATE].run()?).map(str::to_owned)
}
