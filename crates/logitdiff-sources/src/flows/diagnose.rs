//! `diagnose`: `compare`, and then a search for the mistake.
//!
//! The verdict is that of the comparison, except that a mistake which reproduces the run, or an op that is shown to be
//! wrong, makes it `diverged`.

use logitdiff_core::internal::{Control, Diagnosis, OwnState, diagnose_between_dumps, diagnosed, token_ids};
use logitdiff_core::{Error, ErrorKind, Precision, Report, Result, Run};

use super::compare::{Compared, compare_sources};
use crate::comparison::{CANDIDATE, Purpose, Settings, can_compute_in};
use crate::prompts::Prompts;
use crate::scorer::{Answer, Found, Scorer, SearchRequest};
use crate::source::{Given, Source};

pub fn diagnose(reference: Given, candidate: Given, budget_seconds: f64, settings: &Settings) -> Result<Report> {
    let mut sources = Source::open_all(vec![reference, candidate], &settings.context)?;
    let model = sources[0].model().cloned();
    match model {
        Some(_) => refuse_what_cannot_be_replayed(sources[1].run(), settings)?,
        None => {
            refuse_all_but_dumps(&sources)?;
            sources.iter_mut().for_each(leave_ops_to_the_search);
        }
    }

    let mut compared = compare_sources(sources, Purpose::Search, settings)?;
    let Compared { runs, report, .. } = &compared;
    let mut found = match &model {
        None => Found {
            diagnosis: diagnose_between_dumps(&runs.reference, &runs.candidate, report, &settings.options)?,
            ..Found::default()
        },
        // A fault in one op may be too small to show in the logits.
        Some(_) if report.verdict().passes() && !runs.candidate.holds_ops() => Found::default(),
        Some(model) => {
            let can_be_asked = compared.plan.sources[CANDIDATE].scorer().is_some();
            search(model.as_ref(), &compared, can_be_asked, budget_seconds, settings)?
        }
    };
    if let Some(model) = model.filter(|_| !found.probes.is_empty()) {
        match ask_again(model.as_ref(), &compared, &found, budget_seconds, settings) {
            Ok(Some(settled)) => (compared, found) = settled,
            Ok(None) => {}
            // A server may refuse a longer sequence, and what was found without it still holds.
            Err(error) if error.kind() == ErrorKind::Source => found.diagnosis.not_asked_again(error.cause()),
            Err(error) => return Err(error),
        }
    }

    let control = Control {
        vocabulary: compared.vocabulary.as_deref(),
        ..Control::default()
    };
    let report = diagnosed(
        compared.report,
        found.diagnosis,
        found.replayed,
        &settings.options,
        control,
    )?;
    Ok(report.with_checkpoint(compared.runs.checkpoint))
}

/// Compares and searches once more, with the sequences that tell the rivals apart. None unless that gives a proof.
fn ask_again(
    model: &dyn Scorer,
    first: &Compared,
    found: &Found,
    budget_seconds: f64,
    settings: &Settings,
) -> Result<Option<(Compared, Found)>> {
    let sequences = [token_ids(&first.runs.candidate)?, found.probes.clone()].concat();
    let settings = Settings {
        prompts: Prompts::TokenIds(sequences),
        ..settings.clone()
    };
    let scorers = first.plan.sources.iter().filter_map(Source::scorer);
    let compared = compare_sources(
        scorers.cloned().map(Source::Scorer).collect(),
        Purpose::Search,
        &settings,
    )?;
    if compared.report.verdict().passes() {
        return Ok(None);
    }
    let seconds_left = budget_seconds - f64::from(found.diagnosis.seconds);
    let mut again = search(model, &compared, false, seconds_left.max(0.0), &settings)?;
    again
        .diagnosis
        .follow(&found.diagnosis, found.probes.iter().map(Vec::len).sum());
    Ok(again.diagnosis.proven.then_some((compared, again)))
}

fn search(
    model: &dyn Scorer,
    compared: &Compared,
    can_be_asked: bool,
    budget_seconds: f64,
    settings: &Settings,
) -> Result<Found> {
    let Compared { plan, runs, report, .. } = compared;
    let request = SearchRequest {
        candidate: &runs.candidate,
        candidate_file: runs.candidate_file(plan),
        can_be_asked,
        trusted_files: &runs.trusted_files,
        report,
        options: &settings.options,
        precision: runs.baseline_precision.map(|precision| precision.to_string()),
        weights: plan.reference_weights(),
        budget_seconds,
    };
    Ok(match model.search(&request)? {
        Answer::Given(found) => found,
        Answer::Declined(reason) => Found {
            diagnosis: Diagnosis::not_searched(reason),
            ..Found::default()
        },
    })
}

fn refuse_all_but_dumps(sources: &[Source]) -> Result<()> {
    if sources[CANDIDATE].model().is_some() {
        let error = Error::usage("the model is the reference, so it must come first", "Swap the two.");
        return Err(error.in_file(sources[CANDIDATE].name()));
    }
    let is_dump = |source: &Source| source.run().is_some_and(Run::holds_a_dump);
    let (cause, name) = match sources.iter().position(|source| !is_dump(source)) {
        None => return Ok(()),
        Some(0) => (
            "the reference must be a model, or a dump with activations",
            sources[0].name(),
        ),
        Some(side) => (
            "it holds no activations to hold against the reference's",
            sources[side].name(),
        ),
    };
    let next_step = "Give the reference as hf:MODEL, or save both runs with logitdiff.capture(model, ops=True).";
    Err(Error::usage(cause, next_step).in_file(name))
}

/// The comparison pairs activations by name alone, and would take a cache in another layout for a fault.
fn leave_ops_to_the_search(source: &mut Source) {
    if let Source::Run(scored) = source {
        for sequence in &mut scored.run.sequences {
            sequence.states.retain(|name, _| OwnState::of(name).is_some());
        }
    }
}

/// What can be told before any model is loaded.
fn refuse_what_cannot_be_replayed(candidate: Option<&Run>, settings: &Settings) -> Result<()> {
    // tf32 has the mantissa of fp16, in which the search replays it.
    if let Some(precision) = settings.options.precision
        && precision != Precision::Tf32
        && !can_compute_in(precision, settings.checkpoint.is_some())
    {
        let next_step = "Give the quantised weights as the checkpoint, and the activations' precision.";
        return Err(Error::usage(
            format!("a mistake cannot be replayed in {precision}"),
            next_step,
        ));
    }
    let Some(candidate) = candidate else { return Ok(()) };
    if candidate.holds_only_ranks() {
        let cause = "it holds only the ids of its likeliest tokens, which cannot show that a mistake is reproduced";
        return Err(Error::usage(cause, "Save its logits or top logprobs.").in_file(&candidate.name));
    }
    let reads_more_than_tokens = candidate
        .batches
        .iter()
        .any(|batch| batch.has_signal || batch.inputs.contains_key("decoder_input_ids"));
    if candidate.holds_vectors() || reads_more_than_tokens {
        let cause = "mistakes are replayed only in a decoder of text, and this run is of another kind of model";
        let next_step = "Save its activations too: `logitdiff compare` then names the first that is wrong.";
        return Err(Error::usage(cause, next_step).in_file(&candidate.name));
    }
    token_ids(candidate).map(drop)
}
