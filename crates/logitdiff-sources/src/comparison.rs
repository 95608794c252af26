//! Gets the runs of a comparison, so that every model and server scores the same tokens.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use logitdiff_core::internal::CheckpointReport;
use logitdiff_core::{Error, Options, Precision, Result, Run, compare};

use crate::baseline::Choice;
use crate::cache::Cache;
use crate::checkpoint::Dequantised;
use crate::imitation::{Imitation, depth_of};
use crate::input::Input;
use crate::model::Model;
use crate::observer::Observer;
use crate::python::Python;
use crate::servers::{self, Server};
use crate::source::Source;
use crate::{baseline, prompts};

const REFERENCE: usize = 0;
const CANDIDATE: usize = 1;

pub struct Runs {
    pub reference: Run,
    pub candidate: Run,
    pub baselines: Vec<Run>,
    /// The name of a model among the sources, whose tokenizer can show the tokens as text.
    pub model: Option<String>,
    pub checkpoint: Option<CheckpointReport>,
}

/// One side of a comparison: what a user typed, or a run that the Python package holds in memory.
#[allow(clippy::large_enum_variant, reason = "a comparison has only a few sides")]
pub enum Given {
    Named(PathBuf),
    Open(Run),
}

/// How the models and servers of a comparison are run.
pub struct Settings {
    /// A file of prompts to score in place of the built-in ones.
    pub prompts: Option<PathBuf>,
    /// The arithmetic that the candidate is meant to use.
    pub precision: Option<Precision>,
    /// The weights that the candidate ran on. The reference's code is then run on them too.
    pub checkpoint: Option<PathBuf>,
    /// The candidate's names for the reference's activations.
    pub layer_map: BTreeMap<String, String>,
    pub trust_remote_code: bool,
    pub observer: Arc<dyn Observer>,
}

impl Settings {
    pub fn new(observer: Arc<dyn Observer>) -> Self {
        Self {
            prompts: None,
            precision: None,
            checkpoint: None,
            layer_map: BTreeMap::new(),
            trust_remote_code: false,
            observer,
        }
    }
}

/// `given` is the reference, the candidate and then any baselines.
pub fn open_comparison(given: Vec<Given>, settings: &Settings) -> Result<Runs> {
    let mut sides = given
        .into_iter()
        .map(|side| Side::new(side, settings))
        .collect::<Result<Vec<_>>>()?;
    for model in sides[CANDIDATE..].iter_mut().filter_map(Side::model) {
        model.precision = model
            .precision
            .take()
            .or(settings.precision.map(|precision| precision.to_string()));
    }
    share_process(&mut sides)?;
    lend_tokenizer(&mut sides);
    let dequantised = settings
        .checkpoint
        .as_ref()
        .map(|path| use_checkpoint(&mut sides, path, settings))
        .transpose()?;
    let mut checkpoint = None;
    if sides.iter().any(|side| side.run.is_none()) {
        let input = shared_input(&mut sides, settings)?;
        record_the_rest(&mut sides, &input, settings)?;
        if let Some(dequantised) = dequantised {
            checkpoint = Some(with_cost(dequantised.report, &sides[REFERENCE], &input, settings)?);
        }
    } else if settings.prompts.is_some() {
        return Err(Error::usage(
            "--prompts has nothing to run, since every side is a file",
            "Leave it out.",
        ));
    }
    let model = sides.iter_mut().find_map(Side::model).map(|model| model.tokenizer());
    let mut runs: Vec<Run> = sides.into_iter().filter_map(|side| side.run).collect();
    servers::refuse_bare_beside_scored(&runs)?;
    let baselines = runs.split_off(CANDIDATE + 1);
    let candidate = runs.remove(CANDIDATE);
    Ok(Runs {
        reference: runs.remove(REFERENCE),
        candidate,
        baselines,
        model,
        checkpoint,
    })
}

/// All models run in one process. The candidate is never taken from the cache, since it is the run on trial.
fn share_process(sides: &mut [Side]) -> Result<()> {
    let python = Python::default();
    for (index, side) in sides.iter_mut().enumerate() {
        if let Some(model) = side.model() {
            model.python = python.clone();
            model.cache = Cache::from_environment()?.filter(|_| index != CANDIDATE);
        }
    }
    Ok(())
}

/// A server that can only generate names its tokens by text, and a model's tokenizer gives them their ids.
fn lend_tokenizer(sides: &mut [Side]) {
    let model = sides.iter_mut().find_map(Side::model).cloned().map(Box::new);
    for side in sides {
        if let Source::Server(address) = &mut side.source {
            address.tokenizer = address.tokenizer.take().or(model.clone());
        }
    }
}

/// Checks the checkpoint, and has the reference and any model among the baselines load its weights.
fn use_checkpoint(sides: &mut [Side], checkpoint: &Path, settings: &Settings) -> Result<Dequantised> {
    let Some(reference) = sides[REFERENCE].model() else {
        let cause = "--checkpoint runs the reference's code on other weights, so the reference must be a model";
        return Err(Error::usage(cause, "Give it as hf:MODEL."));
    };
    let dequantised = Dequantised::new(reference, checkpoint, settings.observer.as_ref())?;
    let trusted = sides.iter_mut().enumerate().filter(|&(index, _)| index != CANDIDATE);
    for model in trusted.filter_map(|(_, side)| side.model()) {
        model.weights = Some(dequantised.folder()?);
        model.checkpoint = Some(checkpoint.display().to_string());
    }
    Ok(dequantised)
}

/// Holds the reference's run on the checkpoint's weights against one on its own.
fn with_cost(
    report: CheckpointReport,
    reference: &Side,
    input: &Input,
    settings: &Settings,
) -> Result<CheckpointReport> {
    let Side {
        source: Source::Model(model),
        run: Some(on_checkpoint),
    } = reference
    else {
        return Ok(report);
    };
    let mut original = model.clone();
    (original.weights, original.layers) = (None, None);
    let original = Source::Model(original).open(input, &settings.observer)?;
    let mut options = Options::default();
    options.precision = Some(Precision::Int4);
    // Weights that give nothing but NaN have no cost to state, and their own finding says so.
    Ok(match compare(&original, on_checkpoint, &[], &options) {
        Ok(cost) => report.with_cost(cost.metrics()),
        Err(_) => report,
    })
}

struct Side {
    source: Source,
    run: Option<Run>,
}

impl Side {
    /// Files are opened and servers are greeted now, so that a typing error shows before a model is loaded.
    fn new(given: Given, settings: &Settings) -> Result<Self> {
        let source = match given {
            Given::Named(source) => Source::parse(&source, settings.trust_remote_code)?,
            Given::Open(run) => {
                return Ok(Self {
                    source: Source::File(run.name.clone().into()),
                    run: Some(run),
                });
            }
        };
        let run = match &source {
            Source::File(path) => Some(Run::open(path)?),
            Source::Server(address) => Server::connect(address, &settings.observer).map(|_| None)?,
            Source::Model(_) => None,
        };
        Ok(Self { source, run })
    }

    fn model(&mut self) -> Option<&mut Model> {
        if let Source::Model(model) = &mut self.source {
            Some(model)
        } else {
            None
        }
    }

    fn is_server(&self) -> bool {
        matches!(self.source, Source::Server(_))
    }
}

/// The tokens of a file if there is one. Otherwise one side runs the prompts first: a server if there is one, since
/// only a server generates.
fn shared_input<'a>(sides: &mut [Side], settings: &'a Settings) -> Result<Input<'a>> {
    let prompts_file = settings.prompts.as_deref();
    let by_priority = || [CANDIDATE, REFERENCE].into_iter().chain(CANDIDATE + 1..sides.len());
    let files: Vec<&Run> = by_priority().filter_map(|index| sides[index].run.as_ref()).collect();
    let with_tokens = files.iter().find(|run| Input::like(run).is_ok());
    let leader = by_priority()
        .find(|&index| sides[index].is_server())
        .unwrap_or(CANDIDATE);
    match (with_tokens, files.first(), prompts_file) {
        (Some(run), _, Some(_)) => {
            let cause = "it holds its own tokens, and they are the ones that the other side must score";
            Err(Error::usage(cause, "Leave out --prompts.").in_file(&run.name))
        }
        (Some(run), _, None) | (None, Some(run), None) => Input::like(run),
        (None, Some(_), Some(_)) => Ok(Input::Like(tokenized(sides, settings)?)),
        (None, None, _) => {
            let input = if sides[leader].is_server() {
                Input::Tokenized(tokenized(sides, settings)?)
            } else {
                Input::Prompts(prompts_file)
            };
            share_layers(sides);
            let run = sides[leader]
                .run
                .insert(sides[leader].source.open(&input, &settings.observer)?);
            // A server that names tokens by text alone leaves the others to read the same prompts.
            Ok(Input::like(run).unwrap_or_else(|_| {
                input
                    .tasks()
                    .map_or(Input::Prompts(prompts_file), |tasks| Input::Like(tasks.to_vec()))
            }))
        }
    }
}

/// The prompts as a model's tokens, or as they are if there is no model among the sides.
fn tokenized(sides: &mut [Side], settings: &Settings) -> Result<Vec<prompts::Task>> {
    let prompts_file = settings.prompts.as_deref();
    match sides.iter_mut().find_map(Side::model) {
        Some(model) => model.tokenize(prompts_file, settings.observer.as_ref()),
        None => prompts::read(prompts_file),
    }
}

fn record_the_rest(sides: &mut Vec<Side>, input: &Input, settings: &Settings) -> Result<()> {
    share_layers(sides);
    imitate_a_run(sides, settings);
    let reference_is_file = matches!(sides[REFERENCE].source, Source::File(_));
    for side in sides.iter_mut().filter(|side| side.run.is_none()) {
        let is_server = side.is_server();
        let run = side.run.insert(side.source.open(input, &settings.observer)?);
        if is_server && reference_is_file && !servers::is_bare(run) {
            run.notes.push(
                "The decode path was not checked, since a file cannot score new tokens; an hf: model can.".into(),
            );
        }
    }
    if let [
        Side {
            source: Source::Model(reference),
            run: Some(recorded),
        },
        Side {
            run: Some(candidate), ..
        },
    ] = &mut sides[..]
    {
        let baseline = match baseline::choose(reference, recorded, candidate, settings.precision)? {
            Choice::Record(baseline) => *baseline,
            Choice::Nothing(note) => {
                candidate.notes.push(note);
                return Ok(());
            }
        };
        let source = Source::Model(baseline.clone());
        let run = source.open_unless_declined(input, &settings.observer)?;
        candidate.notes.push(baseline::note(&baseline, run.as_ref()));
        sides.extend(run.map(|run| Side { run: Some(run), source }));
    }
    Ok(())
}

/// Every model is given the inputs of the run that is there already, and keeps the same tensors.
fn imitate_a_run(sides: &mut [Side], settings: &Settings) {
    let run = [CANDIDATE, REFERENCE]
        .into_iter()
        .find_map(|index| sides[index].run.as_ref());
    let Some(imitation) = run.map(|run| Imitation::of(run, &settings.layer_map)) else {
        return;
    };
    for model in sides.iter_mut().filter_map(Side::model) {
        model.imitation = imitation.clone();
    }
}

/// Where the candidate holds layers, or a model is asked for them, every model records them.
fn share_layers(sides: &mut [Side]) {
    let states = sides[CANDIDATE]
        .run
        .iter()
        .flat_map(|run| run.sequences.first())
        .flat_map(|sequence| sequence.states.keys());
    // "all" comes first in the alphabet.
    let held = states.filter_map(|name| depth_of(name)).min().map(str::to_owned);
    let layers = sides
        .iter_mut()
        .filter_map(Side::model)
        .find_map(|model| model.layers.clone())
        .or(held);
    for model in sides
        .iter_mut()
        .filter_map(Side::model)
        .filter(|model| model.layers.is_none())
    {
        model.layers.clone_from(&layers);
    }
}
