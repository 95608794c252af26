//! From measurements to a verdict.

use super::answer::Verdict;
use super::doubts::Doubt;
use super::layers::{Layers, judge_layers};
use super::partings::{JudgedParting, PartingKind, judge_partings};
use super::rules::{self, FittingLimits, RuleOutcome};
use super::{baseline, coverage, loss, normalising, ranges, refusals, sampled, thin_evidence};
use crate::floor::{Floor, Inference, PrecisionSource, assumed_sample, infer_precision};
use crate::judge::{Judgement, Point, Power, Reading, Sample, power};
use crate::measure::{Fault, Role};
use crate::precision::Precision;
use crate::routing::{self, Flips, JudgedRouting, Target};
use crate::run::Basis;
use crate::selection::Selection;
use logitdiff_files::Result;

/// Everything that was decided about a comparison.
pub struct Decision {
    /// By the user's rules where there are any, or else the opinion's.
    pub verdict: Verdict,
    pub opinion: Opinion,
    pub power: Option<Power>,
    pub rules: Vec<RuleOutcome>,
    pub fitting_limits: Option<FittingLimits>,
}

/// The calibrated verdict, and what it rests on.
pub struct Opinion {
    pub verdict: Verdict,
    /// Why it cannot be a pass. Where it is a failure, only the doubts about the inputs are kept.
    pub doubts: Vec<Doubt>,
    pub floor: Floor,
    /// The coarsest precision in which the run could have passed. It is the floor's, unless that was a guess.
    pub passes_up_to: Precision,
    pub judgement: Judgement,
    /// Whether the logits themselves fail, which gives something to explain.
    pub logits_fail: bool,
    pub accepted_loss: Vec<RuleOutcome>,
    pub partings: Vec<JudgedParting>,
    pub layers: Option<Layers>,
    pub routing: Option<JudgedRouting>,
}

pub fn decide(selection: &Selection) -> Result<Decision> {
    let opinion = form_opinion(selection)?;
    let has_rules = selection.options.has_rules();
    let power = if selection.setup().side_with_only_ranks().is_some() {
        None
    } else if opinion.verdict.passes() || has_rules {
        power_of(selection, &opinion)
    } else {
        None
    };

    // A candidate that was judged to be noise shows the noise as well as a baseline does.
    let correct_run = match opinion.verdict {
        _ if opinion.floor.is_measured() => Some(Role::Baseline),
        Verdict::Noise => Some(Role::Candidate),
        _ => None,
    };
    let rules = rules::check_rules(selection, correct_run, power.as_ref())?;
    let verdict = if has_rules {
        let fails = has_lost_values(selection) || rules.iter().any(|rule| !rule.passed);
        verdict_of(selection, fails, opinion.doubts.iter().any(Doubt::is_about_inputs))
    } else {
        opinion.verdict
    };
    let fitting_limits = correct_run.and_then(|role| rules::fitting_limits(selection, role));
    Ok(Decision {
        verdict,
        opinion,
        power,
        rules,
        fitting_limits,
    })
}

pub fn form_opinion(selection: &Selection) -> Result<Opinion> {
    refusals::refuse_empty_comparison(selection)?;
    let (finest, passes_up_to, is_partly_fp32) = match infer_precision(selection) {
        Inference::Known(precision, source) => return opinion_in(selection, precision, source),
        Inference::Unknown {
            finest,
            passes_up_to,
            is_partly_fp32,
        } => (finest, passes_up_to, is_partly_fp32),
    };
    // A guess must neither excuse an error nor fail one. So the run fails only if it does in every precision.
    let mut opinion = opinion_in(selection, finest, PrecisionSource::ErrorSize)?;
    for precision in [Precision::Fp16, Precision::Bf16]
        .into_iter()
        .filter(|&precision| precision > finest)
    {
        // Scores that fit a precision show it, also where a pooled output beside them is wrong.
        let has_wrong_output = opinion.layers.as_ref().is_some_and(|layers| layers.has_wrong_output);
        if opinion.judgement.evidence.is_empty() && (opinion.verdict != Verdict::Diverged || has_wrong_output) {
            break;
        }
        opinion = opinion_in(selection, precision, PrecisionSource::ErrorSize)?;
    }
    if opinion.verdict == Verdict::Diverged {
        // The finer floor shows better where the error starts.
        let in_finest = is_partly_fp32
            .then(|| opinion_in(selection, finest, PrecisionSource::ErrorSize))
            .transpose()?;
        return Ok(in_finest
            .filter(|finer| finer.verdict == Verdict::Diverged)
            .unwrap_or(opinion));
    }
    opinion.passes_up_to = passes_up_to;
    if opinion.floor.precision > passes_up_to && !selection.options.accepts_loss() {
        let first_free = opinion
            .doubts
            .iter()
            .take_while(|doubt| doubt.is_about_inputs())
            .count();
        opinion
            .doubts
            .insert(first_free, Doubt::UnknownPrecision { finest, is_partly_fp32 });
        opinion.verdict = Verdict::Inconclusive;
    }
    Ok(opinion)
}

fn opinion_in(selection: &Selection, precision: Precision, source: PrecisionSource) -> Result<Opinion> {
    let mut floor = Floor::new(selection, precision, source);
    let flips = Flips::classify(selection, &floor);
    let layers = judge_layers(selection, &floor, &flips);
    let mut judgement =
        routing::judge_with_flips(selection, &flips, Role::Candidate, Target::Logits, &mut floor.sample);
    let routing = routing::summarise(selection, &flips, &floor.sample);

    judgement
        .evidence
        .extend(sampled::test(selection, &floor.sample.points));
    if selection.options.accepts_loss() {
        judgement.evidence.extend(ranges::test(selection, floor.is_measured()));
    }
    let partings = judge_partings(selection, &floor.sample, &judgement);
    let accepted_loss = loss::check(selection)?;
    let flip_like = if judgement.fails() {
        routing::explain_by_flips(selection, &flips, Role::Candidate, &floor.sample, &judgement)
    } else {
        routing::doubt_about_flips(&flips, &floor.sample)
    };

    let may_be_normalising = judgement.fails() && normalising::may_explain_error(selection);
    let logits_fail = has_lost_values(selection) || (judgement.fails() && flip_like.is_none() && !may_be_normalising);
    let fails = logits_fail
        || accepted_loss.iter().any(|outcome| !outcome.passed)
        || partings.iter().any(|parting| parting.kind == PartingKind::Disagreement)
        || layers.as_ref().is_some_and(|layers| layers.has_wrong_output)
        || routing.as_ref().is_some_and(|routing| routing.faulty);
    let mut doubts = coverage::doubts(selection, &partings);
    if !fails {
        doubts.extend(baseline::doubt(selection, &floor, &flips));
        doubts.extend(may_be_normalising.then_some(Doubt::MayBeNormalising));
        doubts.extend(flip_like.map(Doubt::FlipLike));
        doubts.extend(thin_evidence::doubts(
            selection,
            &floor,
            &judgement,
            &partings,
            layers.as_ref(),
        ));
    }
    let verdict = verdict_of(selection, fails, !doubts.is_empty());
    Ok(Opinion {
        verdict,
        doubts,
        floor,
        passes_up_to: precision,
        judgement,
        logits_fail,
        accepted_loss,
        partings,
        layers,
        routing,
    })
}

fn verdict_of(selection: &Selection, fails: bool, in_doubt: bool) -> Verdict {
    let tokens_part = selection
        .measurements
        .sequences
        .iter()
        .any(|sequence| sequence.parting.is_some());
    if fails {
        Verdict::Diverged
    } else if in_doubt {
        Verdict::Inconclusive
    } else if selection.is_identical() && !tokens_part {
        Verdict::Identical
    } else {
        Verdict::Noise
    }
}

fn has_lost_values(selection: &Selection) -> bool {
    selection
        .positions()
        .any(|position| matches!(position.fault.as_deref(), Some(Fault::Lost(_) | Fault::Unmasked(_))))
}

fn power_of(selection: &Selection, opinion: &Opinion) -> Option<Power> {
    let has_rows = selection.basis() > Basis::ActualToken;
    if opinion.judgement.fails() {
        power(&as_if_correct(&opinion.floor.sample), has_rows)
    } else if opinion.passes_up_to > opinion.floor.precision {
        // A larger error would be put down to a coarser precision, so only the coarsest one sets a limit.
        power(&assumed_sample(selection, opinion.passes_up_to), has_rows)
    } else {
        power(&opinion.floor.sample, has_rows)
    }
}

/// The sample of a candidate that has only the noise, to say what its pass would have been worth.
fn as_if_correct(sample: &Sample) -> Sample {
    let as_noise = |reading: Reading| Reading {
        error: reading.noise,
        ..reading
    };
    let correct = |point: &Point| Point {
        rms: as_noise(point.rms),
        peak: as_noise(point.peak),
        slope: 0.0,
        top: None,
        offset: None,
        is_uninformative: false,
        ..*point
    };
    sample.with_points(sample.points.iter().map(correct))
}
