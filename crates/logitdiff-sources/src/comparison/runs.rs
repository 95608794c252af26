//! Carries out a plan.

use std::path::Path;

use logitdiff_core::internal::CheckpointReport;
use logitdiff_core::{Options, Precision, Result, Run};

use super::baseline::{self, Prepared};
use super::plan::{CANDIDATE, Plan, Purpose, REFERENCE, Tokens};
use super::settings::Settings;
use crate::outputs::Outputs;
use crate::prompts::Sequences;
use crate::scorer::{Request, RunOptions, Scored, Scorer, tokenized};
use crate::scratch::RunFile;
use crate::servers;
use crate::source::Source;

pub struct Runs {
    pub reference: Run,
    pub candidate: Run,
    pub baselines: Vec<Run>,
    /// The precision in which the reference was asked for a baseline, if it was.
    pub(crate) baseline_precision: Option<Precision>,
    /// The file that a scorer has recorded the candidate into.
    recorded_candidate: Option<RunFile>,
    /// For a search, those of the reference and of the baseline that it recorded.
    pub(crate) trusted_files: Vec<RunFile>,
    prepared_baseline: Option<Prepared>,
    pub(crate) checkpoint: Option<CheckpointReport>,
}

impl Runs {
    pub(crate) fn get(plan: &Plan, settings: &Settings) -> Result<Self> {
        let mut made = Made::new(plan, settings.options.precision);
        let sequences = match &plan.tokens {
            Tokens::NotNeeded => return made.into_runs(),
            Tokens::OfARun(sequences) => sequences.clone(),
            Tokens::OfPrompts(prompts) => with_ids(prompts, plan.tokenizer.as_deref())?.fixed(),
            Tokens::OfFirstRun { side, prompts } => made.run_first(*side, prompts)?,
        };
        let outputs = match made.runs[CANDIDATE].as_ref().or(made.runs[REFERENCE].as_ref()) {
            Some(run) => Outputs::like(run, &settings.options.layer_map),
            None => Outputs::default(),
        };
        for side in 0..plan.sources.len() {
            made.run_if_missing(side, &sequences, &outputs)?;
        }
        let mut runs = made.into_runs()?;

        if let Some(model) = plan.sources[REFERENCE].model() {
            let of_reference = request(plan, REFERENCE, &sequences, &outputs);
            if runs.baselines.is_empty() {
                runs.add_baseline(model.as_ref(), &of_reference, &settings.options)?;
            }
            if let Some(checkpoint) = &plan.checkpoint {
                runs.checkpoint = Some(checkpoint.report_with_cost(model.as_ref(), &of_reference, &runs.reference)?);
            }
        }
        Ok(runs)
    }

    /// For a candidate that the plan does not know of. The plan's reference must be a model.
    pub(crate) fn against_the_model(candidate: Run, outputs: &Outputs, plan: &Plan, options: &Options) -> Result<Self> {
        let (mut made, sequences) = (Made::new(plan, options.precision), Sequences::of_run(&candidate)?);
        made.runs = vec![None, Some(candidate)];
        made.run_if_missing(REFERENCE, &sequences, outputs)?;
        let mut runs = made.into_runs()?;
        if let Some(model) = plan.sources[REFERENCE].model() {
            runs.add_baseline(model.as_ref(), &request(plan, REFERENCE, &sequences, outputs), options)?;
        }
        Ok(runs)
    }

    /// None where the candidate is in memory.
    pub(crate) fn candidate_file<'a>(&'a self, plan: &'a Plan) -> Option<&'a Path> {
        let file = match &plan.sources[CANDIDATE] {
            Source::Run(given) => &given.file,
            Source::Scorer(_) => &self.recorded_candidate,
        };
        file.as_ref().map(RunFile::path)
    }

    fn add_baseline(&mut self, model: &dyn Scorer, of_reference: &Request, options: &Options) -> Result<()> {
        self.baseline_precision = baseline::precision(&self.reference, &self.candidate, options.precision)?;
        let (scored, note) = baseline::record(
            model,
            of_reference,
            self.baseline_precision,
            [&self.reference, &self.candidate],
            self.prepared_baseline.take(),
            options.spelling,
        )?;
        if let Some(Scored { run, file }) = scored {
            self.baselines.push(run);
            self.trusted_files
                .extend(file.filter(|_| !self.trusted_files.is_empty()));
        }
        self.reference.notes.push(note);
        Ok(())
    }
}

/// The runs that are there so far, by side.
struct Made<'a> {
    plan: &'a Plan,
    stated_precision: Option<Precision>,
    runs: Vec<Option<Run>>,
    recorded_candidate: Option<RunFile>,
    recorded_reference: Option<RunFile>,
    prepared_baseline: Option<Prepared>,
}

impl<'a> Made<'a> {
    fn new(plan: &'a Plan, stated_precision: Option<Precision>) -> Self {
        let runs = plan.sources.iter().map(|source| source.run().cloned()).collect();
        Self {
            plan,
            stated_precision,
            runs,
            recorded_candidate: None,
            recorded_reference: None,
            prepared_baseline: None,
        }
    }

    /// Returns the sequences that the other sides must score.
    fn run_first(&mut self, side: usize, prompts: &Sequences) -> Result<Sequences> {
        let own_tokenizer = self.plan.sources[side]
            .scorer()
            .filter(|scorer| scorer.abilities().tokenizer.is_some());
        let prompts = with_ids(
            prompts,
            own_tokenizer.or(self.plan.tokenizer.as_ref()).map(AsRef::as_ref),
        )?;
        let run = self.run_if_missing(side, &prompts, &Outputs::default())?;
        // A server that names its tokens only by their text leaves the others to read the same prompts.
        Ok(Sequences::of_run(run).unwrap_or(prompts.fixed()))
    }

    fn run_if_missing(&mut self, side: usize, sequences: &Sequences, outputs: &Outputs) -> Result<&Run> {
        if let (None, Source::Scorer(scorer)) = (&self.runs[side], &self.plan.sources[side]) {
            let gives_the_baseline = side == REFERENCE && scorer.abilities().is_model && self.runs.len() == 2;
            let next = gives_the_baseline.then(|| self.likely_baseline()).flatten();
            let request = request(self.plan, side, sequences, outputs);
            let (answer, prepared) = scorer.score_with_next(&request, next.as_ref())?;
            if let (Some(options), Some(scored)) = (next, prepared) {
                self.prepared_baseline = Some(Prepared { options, scored });
            }
            let Scored { mut run, file } = answer.required(scorer.as_ref())?;
            let reference_is_fixed = self.plan.sources[REFERENCE].run().is_some();
            if scorer.abilities().generates && reference_is_fixed && !servers::is_bare(&run) {
                let note = "The decode path was not checked, since a file cannot score new tokens; an hf: model can.";
                run.notes.push(note.into());
            }
            match (side, self.plan.purpose) {
                (REFERENCE, Purpose::Search) => self.recorded_reference = file,
                (CANDIDATE, Purpose::Search) => self.recorded_candidate = file,
                _ => {}
            }
            self.runs[side] = Some(run);
        }
        Ok(self.runs[side].as_ref().expect("a side is a run or a scorer"))
    }

    fn likely_baseline(&self) -> Option<RunOptions> {
        let (of_reference, candidate) = (&self.plan.options[REFERENCE], self.runs[CANDIDATE].as_ref());
        baseline::likely_options(of_reference, candidate, self.stated_precision)
    }

    fn into_runs(self) -> Result<Runs> {
        let mut runs: Vec<Run> = self.runs.into_iter().flatten().collect();
        servers::refuse_bare_beside_scored(&runs)?;
        let baselines = runs.split_off(CANDIDATE + 1);
        Ok(Runs {
            candidate: runs.remove(CANDIDATE),
            reference: runs.remove(REFERENCE),
            baselines,
            baseline_precision: None,
            recorded_candidate: self.recorded_candidate,
            trusted_files: Vec::from_iter(self.recorded_reference),
            prepared_baseline: self.prepared_baseline,
            checkpoint: None,
        })
    }
}

fn request<'a>(plan: &'a Plan, side: usize, sequences: &'a Sequences, outputs: &'a Outputs) -> Request<'a> {
    Request {
        sequences,
        options: &plan.options[side],
        outputs,
        tokenizer: plan.tokenizer.as_deref(),
    }
}

/// Without a tokenizer the prompts stay text, which a server can read.
fn with_ids(prompts: &Sequences, tokenizer: Option<&dyn Scorer>) -> Result<Sequences> {
    match tokenizer {
        Some(tokenizer) => tokenized(prompts, tokenizer),
        None => Ok(prompts.clone()),
    }
}
