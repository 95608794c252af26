//! The whole flow of a check.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use logitdiff_chat::ChatReport;
use logitdiff_core::{Error, Options, Precision, Report, Result};
use logitdiff_files::{Flag, message};
use logitdiff_sources::live::{LiveServer, Refusal};
use logitdiff_sources::{Context, Given, Prompts, Settings, check_chat, compare, unless_interrupted};

use crate::replay::Replay;
use crate::report::{CheckReport, Occasion, report};
use crate::scenario::Plain;
use crate::search::{Examiner, calibrate, explore};
use crate::trials::{Guest, Stop, Unusable, survey};

/// Within this, a check ends once it has sent its usual scenarios. A larger budget is spent in full.
pub const USUAL_BUDGET_SECONDS: f64 = 120.0;
const LONGEST_BUDGET_SECONDS: f64 = 30.0 * 24.0 * 3600.0;
/// The audit of replies gets this share of the budget, and no more than so long.
const AUDIT_SHARE: f64 = 0.05;
const LONGEST_AUDIT: Duration = Duration::from_secs(20);

pub struct Check {
    pub url: String,
    pub budget_seconds: f64,
    pub precision: Option<Precision>,
    pub seed: Option<u32>,
    /// Whether it may change what other clients see, such as an adapter's scale.
    pub allows_changes: bool,
    /// `hf:MODEL`, or any other reference that `compare` takes.
    pub reference: Option<PathBuf>,
    pub replay: Option<PathBuf>,
    /// Where the replay files of new faults go.
    pub folder: PathBuf,
    /// The reports that will be written, whose names no replay file may take.
    pub reports: Vec<PathBuf>,
}

impl Check {
    pub fn run(&self, context: &Context) -> Result<CheckReport> {
        let budget = self.budget()?;
        let replay = self.replay.as_deref().map(Replay::read).transpose()?;
        let server = Arc::new(LiveServer::connect(&self.url, &context.observer)?);
        // It comes first, so that a mistyped model shows before the budget is spent.
        let reference = self.compare_with_reference(&server, context)?;
        let chat = self.check_chat(&server, context)?;

        let (start, seed) = (Instant::now(), self.seed.unwrap_or_else(|| fastrand::u32(..)));
        let for_the_audit = budget.mul_f64(AUDIT_SHARE).min(LONGEST_AUDIT);
        let progress = context.observer.progress("checking");
        let guest = Guest::new(Arc::clone(&server), start, budget - for_the_audit, progress);
        let (bench, unusable) = survey(guest, fastrand::Rng::with_seed(seed.into()), self.allows_changes);
        let mut examiner = Examiner::new(bench, self.precision, Arc::clone(&context.observer));

        let (mut is_whole, mut refusal) = (false, None);
        match (unusable, &replay) {
            (Some(Unusable::Refuses(own @ Refusal::WithoutLogprobs)), _) => refusal = Some(own.describe()),
            (Some(Unusable::Refuses(own)), _) => return Err(refuses_everything(&own, &server)),
            (Some(Unusable::Stopped), _) => {}
            (None, Some(replay)) => is_whole = self.send_again(replay, &mut examiner)?,
            (None, None) => drop(explore(&mut examiner, self.budget_seconds > USUAL_BUDGET_SECONDS)),
        }
        examiner.doubt_what_is_unexplained();

        let mut failed_audit_checks = BTreeSet::new();
        if replay.is_none() && matches!(examiner.bench.guest.stop, None | Some(Stop::OutOfTime)) {
            // The audit only adds notes, so a server that it cannot finish with costs no report.
            failed_audit_checks = server
                .failed_audit_checks(Instant::now() + for_the_audit)
                .unwrap_or_default();
        }
        let occasion = Occasion {
            url: &self.url,
            seed,
            seconds: start.elapsed().as_secs_f64(),
            larger_budget: Some(self.budget_seconds).filter(|&seconds| seconds > USUAL_BUDGET_SECONDS),
            folder: &self.folder,
            reports: &self.reports,
            replayed: self.replay.as_deref().map(|path| (path, is_whole)),
            unusable: refusal,
            failed_audit_checks,
            reference: reference.as_ref(),
            chat,
        };
        Ok(report(&examiner, &occasion))
    }

    fn budget(&self) -> Result<Duration> {
        if !(self.budget_seconds > 0.0 && self.budget_seconds <= LONGEST_BUDGET_SECONDS) {
            let cause = message!("{} is out of range", Flag::named("budget"));
            return Err(Error::usage(
                cause,
                "Give a number of seconds above 0, and up to 30 days.",
            ));
        }
        Ok(Duration::from_secs_f64(self.budget_seconds))
    }

    fn compare_with_reference(&self, server: &LiveServer, context: &Context) -> Result<Option<Report>> {
        let Some(reference) = &self.reference else {
            return Ok(None);
        };
        let mut options = Options::default();
        options.precision = self.precision;
        let settings = Settings {
            options,
            prompts: Prompts::default(),
            checkpoint: None,
            tokenizer: None,
            context: context.clone(),
        };
        let sides = [reference.clone(), server.source(&self.url).into()];
        compare(sides.map(Given::Named).into(), &settings).map(Some)
    }

    fn check_chat(&self, server: &LiveServer, context: &Context) -> Result<Option<Result<ChatReport, String>>> {
        match &self.reference {
            Some(model) if model.to_string_lossy().starts_with("hf:") => {
                unless_interrupted(check_chat(model, Path::new(&server.source(&self.url)), context)).map(Some)
            }
            _ => Ok(None),
        }
    }

    /// Returns whether every trial was sent and answered.
    fn send_again(&self, replay: &Replay, examiner: &mut Examiner) -> Result<bool> {
        let Replay {
            relation,
            scenario,
            trials,
            ..
        } = replay;
        if !examiner.bench.facts.allows(scenario) {
            return Err(cannot_replay(replay, self.replay.as_deref().unwrap_or(Path::new(""))));
        }
        examiner.shrinks = false;
        if scenario.plain != Plain::Nothing && calibrate(examiner).is_none() {
            return Ok(false);
        }
        let rows_before = examiner.seen.get(relation).map_or(0, |seen| seen.rows);
        for _ in 0..*trials {
            if !examiner.faults.is_empty() || examiner.examine(*relation, scenario).is_none() {
                return Ok(false);
            }
        }
        let seen = &examiner.seen[relation];
        Ok(seen.refusal.is_none() && (seen.rows > rows_before || examiner.draws > 0))
    }
}

fn refuses_everything(refusal: &Refusal, server: &LiveServer) -> Error {
    let cause = format!("asked to generate with logprobs, the server {}", refusal.describe());
    let next_step = "Check the URL and ,model=NAME on it. If the server gives few alternatives, add ,top_k=2.";
    Error::of_source(cause, next_step).in_file(server.root())
}

fn cannot_replay(replay: &Replay, path: &Path) -> Error {
    let scenario = &replay.scenario;
    let error = if scenario.rescales_adapters() {
        let next_step = message!(
            "Give {}, and a llama-server that has an adapter.",
            Flag::named("allow-changes")
        );
        Error::usage("it changes the scale of the server's adapters", next_step)
    } else {
        let cause = format!(
            "it needs a context of over {} tokens, {} requests at once and any adapter that it names",
            scenario.longest(),
            scenario.concurrency(),
        );
        Error::usage(
            cause,
            "Start the server as it was, and allow as many requests with ,concurrency=N on the URL.",
        )
    };
    error.in_file(path.display())
}
