//! The whole flow: read a step, assess it against the steps before, and keep only what the report needs of it.

use std::path::PathBuf;

use super::assess::{Noise, assess};
use super::batch::Batch;
use super::history::History;
use super::read::{Job, Keys, Leftovers, batch_of};
use super::report::{Draft, RolloutReport};
use logitdiff_core::Precision;
use logitdiff_core::Verdict;
use logitdiff_core::internal::parallel::cores;
use logitdiff_core::internal::{Control, Progress};
use logitdiff_files::tensor::Tensors;
use logitdiff_files::{Error, Result, Spelling};

pub enum Dump {
    /// A file, or a job's folder.
    Path(PathBuf),
    /// Arrays named `trainer`, `sampler`, and optionally `mask` and `tokens`.
    Arrays(Tensors),
}

#[derive(Default)]
pub struct RolloutOptions {
    pub keys: Keys,
    /// The sampler's arithmetic. Without it, the limits are those of bf16.
    pub precision: Option<Precision>,
    pub baselines: Vec<PathBuf>,
    /// Further baselines, as earlier reports give them.
    pub reported: Vec<(Verdict, Option<Noise>)>,
    pub spelling: Spelling,
}

pub fn rollouts(dump: &Dump, options: &RolloutOptions, control: Control) -> Result<RolloutReport> {
    let mut history = History::new(options.precision.unwrap_or(Precision::Bf16));
    for baseline in &options.baselines {
        let leftovers = Dump::Path(baseline.clone()).for_each_step(&options.keys, control, |_, batch| {
            let assessment = assess(&batch, &history.bare_floor())?;
            history.add_baseline(assessment.verdict, assessment.noise);
            Ok(())
        })?;
        leftovers.damage.map_or(Ok(()), Err)?;
    }
    options
        .reported
        .iter()
        .for_each(|&(verdict, noise)| history.add_baseline(verdict, noise));

    let mut draft = Draft::new(dump.name(), control.vocabulary, options.spelling);
    let leftovers = dump.for_each_step(&options.keys, control, |step, batch| {
        let floor = history.floor();
        let assessment = assess(&batch, &floor)?;
        history.add_step(&assessment);
        draft.add(step, &batch, &assessment, &floor);
        Ok(())
    })?;
    match leftovers.damage {
        Some(error) if !draft.has_failed() => Err(error),
        _ => Ok(draft.finish(&leftovers)),
    }
}

impl Dump {
    fn name(&self) -> String {
        match self {
            Self::Path(path) => path.display().to_string(),
            Self::Arrays(_) => "the batch".to_owned(),
        }
    }

    fn for_each_step(
        &self,
        keys: &Keys,
        control: Control,
        mut take: impl FnMut(Option<u64>, Batch) -> Result<()>,
    ) -> Result<Leftovers> {
        let mut take = |step, batch: Batch| {
            refuse_unusable(&batch).map_err(|error| error.in_file(self.name()))?;
            take(step, batch)
        };
        match self {
            Self::Arrays(arrays) => {
                take(None, batch_of(&arrays.views, &Keys::default(), cores())?).map(|()| Leftovers::default())
            }
            Self::Path(path) => {
                let job = Job::open(path)?;
                let progress = Progress::new(control, job.step_count());
                job.for_each_step(keys, |step, batch| take(step, batch).and_then(|()| progress.advance(1)))
            }
        }
    }
}

fn refuse_unusable(batch: &Batch) -> Result<()> {
    if batch.sequences == 0 {
        return Err(Error::new(
            "it holds no sequences",
            "Check that the program that wrote it finished.",
        ));
    }
    let tokens = batch.token_count();
    let positive = batch
        .logprobs()
        .filter(|logprobs| logprobs.rescorer > 0.0 || logprobs.sampler > 0.0)
        .count();
    if 2 * positive > tokens {
        let cause = format!("{positive} of its {tokens} tokens have a value over 0, which no logprob has");
        return Err(Error::new(cause, "Give logprobs, not probabilities, logits or losses."));
    }
    Ok(())
}
