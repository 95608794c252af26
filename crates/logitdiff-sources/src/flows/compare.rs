//! `compare`: understand the sides, plan, get the runs, and judge them.

use logitdiff_core::internal::{Control, compare_with};
use logitdiff_core::{Options, Report, Result, Run};

use crate::comparison::{AroundTheModel, Plan, Purpose, Runs, Settings};
use crate::prompts::LONG_PROMPT;
use crate::source::{Given, Source};
use crate::tokenizer;

/// `sides` is the reference, the candidate and then any baselines.
pub fn compare(sides: Vec<Given>, settings: &Settings) -> Result<Report> {
    let sources = Source::open_all(sides, &settings.context)?;
    let Compared { report, runs, .. } = compare_sources(sources, Purpose::Verdict, settings)?;
    Ok(report.with_checkpoint(runs.checkpoint))
}

/// Only the runs, with the baseline that a model records, as for a golden.
pub fn get_runs(sides: Vec<Given>, settings: &Settings) -> Result<Runs> {
    let sources = Source::open_all(sides, &settings.context)?;
    Runs::get(&Plan::new(sources, Purpose::Verdict, settings)?, settings)
}

/// A finished comparison, with all that a search can go on from.
pub(super) struct Compared {
    pub plan: Plan,
    pub runs: Runs,
    /// It does not yet speak of the checkpoint.
    pub report: Report,
    pub vocabulary: Option<Vec<Vec<u8>>>,
}

pub(super) fn compare_sources(sources: Vec<Source>, purpose: Purpose, settings: &Settings) -> Result<Compared> {
    // Loaded first, so that a wrong name shows before a model has run.
    let given_tokenizer = settings.tokenizer.as_deref().map(tokenizer::load).transpose()?;

    let plan = Plan::new(sources, purpose, settings)?;
    let mut runs = Runs::get(&plan, settings)?;
    let vocabulary = tokenizer::token_bytes(given_tokenizer, plan.tokenizer_name().as_deref());
    let judge = |runs: &Runs, options: &Options| {
        let progress = settings.context.observer.progress("comparing");
        let control = Control {
            progress: Some(&*progress),
            vocabulary: vocabulary.as_deref(),
        };
        compare_with(&runs.reference, &runs.candidate, &runs.baselines, options, control)
    };

    let around = AroundTheModel::glance(&plan, settings, &mut runs.candidate.notes)?;
    note_unreached_lengths(&mut runs, &settings.options);
    let mut report = judge(&runs, &settings.options)?;
    if let Some(around) = around.filter(|around| around.has_pictures_to_try(settings) && report.verdict().passes()) {
        let of_pictures = around.compare_pictures(settings, &mut runs.candidate.notes, judge)?;
        report = of_pictures.map_or_else(|| judge(&runs, &settings.options), Ok)?;
    }
    Ok(Compared {
        plan,
        runs,
        report,
        vocabulary,
    })
}

/// A model records the lengths from which it works in another way, if its sequences stop short of them.
fn note_unreached_lengths(runs: &mut Runs, options: &Options) {
    let unreached = |run: &Run| run.provenance.get("unreached_lengths").cloned();
    if let Some(lengths) = unreached(&runs.reference).or(unreached(&runs.candidate)) {
        let note = format!(
            "No sequence is longer than the model's {lengths}, so nothing past that was checked; {} makes one that is.",
            LONG_PROMPT.spelled(options.spelling)
        );
        runs.reference.notes.push(note);
    }
}
