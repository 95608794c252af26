//! Errors for comparisons that cannot be decided as they were asked for.

use crate::measure::{RunInfo, Setup};
use crate::options::Options;
use crate::run::Basis;
use crate::selection::Selection;
use crate::wording::percent;
use logitdiff_files::printing::printable;
use logitdiff_files::{Error, Flag, Result, message};

/// It needs only the setup, so that it can be asked before any row is read.
pub fn refuse_uncheckable_rules(setup: &Setup, options: &Options) -> Result<()> {
    for baseline in &setup.baselines {
        if let Some(departure) = baseline.provenance.get("departs_from_eager") {
            let cause = format!(
                "its error cannot stand for noise, since its mode {}",
                printable(departure)
            );
            let next_step = "Record the baseline in the mode eager, or leave it to an hf: reference to choose one.";
            return Err(Error::mismatch(cause, next_step).in_file(&baseline.name));
        }
    }
    refuse_what_ranks_cannot_give(setup, options)?;
    let needs = [
        (options.two_tier, "two-tier", Basis::Dense),
        (
            options.clip_logits_epsilon.is_some(),
            "clip-logits-epsilon",
            Basis::Dense,
        ),
        (options.max_kl.is_some(), "max-kl", Basis::TopK),
        (options.accept_kl.is_some(), "accept-kl", Basis::TopK),
        (options.top_n.is_some(), "top-n", Basis::TopK),
    ];
    for (is_given, option, least_basis) in needs {
        if is_given && setup.poorer_side().basis < least_basis {
            return Err(holds_too_little(option, setup.poorer_side()));
        }
    }
    // A golden's figures are estimates, and these limits are exact.
    let golden = [&setup.reference, &setup.candidate]
        .into_iter()
        .find(|run| run.basis == Basis::Sketch);
    for (limit, option) in [
        (options.max_kl, "max-kl"),
        (options.atol, "atol"),
        (options.rtol, "rtol"),
    ] {
        if let Some(golden) = golden.filter(|_| limit.is_some()) {
            return Err(holds_too_little(option, golden));
        }
    }
    Ok(())
}

/// Of a run that holds only the ids of its likeliest tokens, only `--top-n` can be asked.
fn refuse_what_ranks_cannot_give(setup: &Setup, options: &Options) -> Result<()> {
    if let Some(baseline) = setup.baselines.iter().find(|run| run.holds_only_ranks) {
        let cause = "it holds only the ids of its likeliest tokens, which show no noise";
        return Err(Error::usage(cause, "Give a baseline that holds logits or logprobs.").in_file(&baseline.name));
    }
    let needs_scores = options.tolerance().is_some() || options.max_kl.is_some() || options.accepts_loss();
    match setup.side_with_only_ranks() {
        Some(run) if needs_scores => {
            let cause = "it holds only the ids of its likeliest tokens, so no limit on scores can be checked";
            Err(Error::usage(cause, message!("Give {} alone.", Flag::named("top-n"))).in_file(&run.name))
        }
        _ => Ok(()),
    }
}

fn holds_too_little(option: &'static str, run: &RunInfo) -> Error {
    let flag = Flag::named(option);
    let holds = match run.basis {
        Basis::Sketch => "a golden keeps only a summary of each row",
        Basis::TopK => "it holds only the top logprobs",
        _ => "it holds only the actual tokens' logprobs",
    };
    let next_step = message!("Drop {} for the calibrated verdict, or compare the full logits.", flag);
    Error::usage(message!("{} cannot be checked, because {holds}", flag), next_step).in_file(&run.name)
}

pub fn refuse_empty_comparison(selection: &Selection) -> Result<()> {
    let setup = selection.setup();
    if selection.rows.is_empty() {
        let next_step =
            "Check what the runs hold with `logitdiff inspect FILE`, and which positions the flags leave out.";
        return Err(Error::mismatch("no position is left to compare", next_step).in_file(&setup.candidate.name));
    }
    if let Some(baseline) = setup.baselines.first()
        && selection.positions().all(|position| position.noise.is_none())
        && selection.sound().next().is_some()
    {
        let cause = "every row that it shares with the reference holds NaN, infinity or other masks";
        let next_step = "A baseline must be correct: compare it as a candidate to see more.";
        return Err(Error::mismatch(cause, next_step).in_file(&baseline.name));
    }
    Ok(())
}

pub fn no_such_figure(setup: &Setup, option: &'static str) -> Error {
    let cause = message!(
        "{} cannot be checked, as no position gives that figure",
        Flag::named(option)
    );
    Error::usage(cause, "Save `input_ids` with the logits.").in_file(&setup.candidate.name)
}

pub fn top_n_too_deep(setup: &Setup, sequence: usize, n: usize, listed: usize) -> Error {
    let cause = message!(
        "{} cannot be checked with the top {listed} logprobs",
        Flag::number("top-n", n)
    );
    let error = Error::usage(
        cause,
        message!("Lower {}, or record more of them.", Flag::named("top-n")),
    );
    error.at(format!("sequence {sequence}")).in_file(&setup.candidate.name)
}

pub fn kl_not_covered(setup: &Setup, coverage: f32) -> Error {
    let (flag, share) = (Flag::named("max-kl"), percent(coverage));
    let cause = message!(
        "{} cannot be checked, because the top logprobs cover only {share} of a row",
        flag
    );
    let next_step = message!("Drop {} for the calibrated verdict, or record more of them.", flag);
    Error::usage(cause, next_step).in_file(&setup.candidate.name)
}
