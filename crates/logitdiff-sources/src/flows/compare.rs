//! `compare`: understand the sides, plan, get the runs, and judge them.

use logitdiff_core::internal::{Control, compare_with};
use logitdiff_core::{Report, Result};

use crate::comparison::{AroundTheModel, Plan, Purpose, Runs, Settings, unless_interrupted};
use crate::prompts::Prompts;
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
    let judge = |runs: &Runs| {
        let progress = settings.context.observer.progress("comparing");
        let control = Control {
            progress: Some(&*progress),
            vocabulary: vocabulary.as_deref(),
        };
        compare_with(
            &runs.reference,
            &runs.candidate,
            &runs.baselines,
            &settings.options,
            control,
        )
    };

    let with_pictures = look_around_the_model(&plan, settings, &mut runs.candidate.notes)?;
    let mut report = judge(&runs)?;
    if let Some(mut with_pictures) = with_pictures.filter(|_| report.verdict().passes()) {
        let of_pictures = judge(&with_pictures)?;
        report = if of_pictures.verdict().passes() {
            runs.candidate
                .notes
                .push(format!("Its answers to pictures pass too: {}.", of_pictures.summary()));
            judge(&runs)?
        } else {
            let note = "Text alone passes, so look at how it resizes, normalises and places pictures.";
            with_pictures.candidate.notes.push(note.to_owned());
            with_pictures.candidate.notes.append(&mut runs.candidate.notes);
            judge(&with_pictures)?
        };
    }
    Ok(Compared {
        plan,
        runs,
        report,
        vocabulary,
    })
}

/// Adds a note on a server's tokenizer and template. Returns the runs with pictures, for a model that reads them.
fn look_around_the_model(plan: &Plan, settings: &Settings, notes: &mut Vec<String>) -> Result<Option<Runs>> {
    let unchecked = |what: &str, reason: String| format!("{what} not checked, as {}.", reason.trim_end_matches('.'));
    let noted = AroundTheModel::of(plan, settings).and_then(|around| match around {
        Some(around) => Ok(Some((around.note()?, around))),
        None => Ok(None),
    });
    let around = match unless_interrupted(noted)? {
        Ok(Some((note, around))) => {
            notes.extend(note);
            around
        }
        Ok(None) => return Ok(None),
        Err(reason) => {
            notes.push(unchecked("Its tokenizer and template were", reason));
            return Ok(None);
        }
    };
    // A search replays mistakes on text alone, and a user's prompts say what is to be compared.
    if !around.reads_pictures() || plan.purpose == Purpose::Search || !matches!(settings.prompts, Prompts::BuiltIn) {
        return Ok(None);
    }
    let runs = unless_interrupted(around.runs_with_pictures(settings))?.flatten();
    Ok(runs
        .map_err(|reason| notes.push(unchecked("Pictures were", reason)))
        .ok())
}
