//! Decides whether the measured error is noise. The limits are in `limits.rs`, and docs/method.md tells the method.

mod alarm;
mod doubts;
mod floor;
mod inference;
mod judged;
mod layers;
mod levels;
mod loss;
mod partings;
mod power;
mod ranges;
mod routing;
mod rules;
mod sample;
mod series;
mod slopes;
mod spikes;
mod unseen_flips;

pub use self::alarm::{Judgement, Reckoning, Test, judge as judge_sample};
pub use self::floor::Floor;
pub use self::inference::PrecisionSource;
pub use self::judged::{Judged, is_skipped};
pub use self::layers::LayerMap;
pub use self::loss::interval;
pub use self::power::Power;
pub use self::ranges::loud_stretches;
use self::rules::Noise;
pub use self::rules::{describe as describe_fault, refuse_uncheckable_rules};
pub use self::sample::{Channel, Point, Reading, Sample};
use crate::measure::Fault;
use crate::report::body::{LayersReport, PartingKind, PartingReport, RoutingReport, RuleResult, SuggestedLimits};
use crate::{Error, Precision, Result, Verdict};

/// Everything that was decided about a comparison.
pub struct Ruling {
    /// The user's rules where there are any, or else the opinion.
    pub verdict: Verdict,
    /// The calibrated opinion.
    pub opinion: Verdict,
    /// Why the opinion cannot be a pass. Where it is a failure, only the doubts about the inputs are kept.
    pub doubts: Vec<Doubt>,
    pub floor: Floor,
    pub judgement: Judgement,
    /// Whether the logits themselves fail, which gives something to explain.
    pub logits_fail: bool,
    pub power: Option<Power>,
    pub rules: Vec<RuleResult>,
    pub accepted_loss: Vec<RuleResult>,
    pub suggested_limits: Option<SuggestedLimits>,
    pub partings: Vec<PartingReport>,
    pub layers: Option<(LayersReport, LayerMap)>,
    pub routing: Option<RoutingReport>,
}

pub struct Doubt {
    /// A clause.
    pub reason: String,
    /// A sentence.
    pub next_step: String,
    /// Whether the inputs are at fault, so that a user's rule cannot settle it either.
    pub in_inputs: bool,
}

pub fn judge(judged: &Judged) -> Result<Ruling> {
    if judged.rows.is_empty() {
        let next_step =
            "Check what the runs hold with `logitdiff inspect FILE`, and which positions the flags leave out.";
        return Err(
            Error::new("no position is left to compare", next_step).in_file(&judged.measurements.setup.candidate.name)
        );
    }
    if let Some(baseline) = judged.measurements.setup.baselines.first()
        && judged.positions().all(|position| position.noise.is_none())
        && judged.positions().any(|position| position.fault.is_none())
    {
        let cause = "every row that it shares with the reference holds NaN, infinity or other masks";
        return Err(Error::new(cause, "A baseline must be correct: compare it as a candidate to see more.")
            .in_file(&baseline.name));
    }
    let mut floor = judged.floor();
    let flips = routing::Flips::new(judged, &floor);
    let layers = layers::judge_layers(judged, &floor, &flips);
    flips.excuse(judged, &mut floor.sample, usize::MAX);
    let routing = flips.report(judged, &floor.sample);
    let mut judgement = judge_sample(&floor.sample);
    if judged.options.accepts_loss() {
        judgement.alarms.extend(ranges::test(judged, floor.sample.allowance.measured));
    }
    let partings = partings::judge_partings(judged, &floor.sample, &judgement);
    let accepted_loss = loss::check(judged)?;

    let may_be_flips = judgement.fails() && routing.is_none();
    let flip_like =
        may_be_flips.then(|| unseen_flips::resembles_flips(&floor.sample, &judgement, floor.precision)).flatten();
    let lost = judged
        .positions()
        .any(|position| matches!(position.fault.as_deref(), Some(Fault::Lost(_) | Fault::Unmasked(_))));
    let logits_fail = lost || (judgement.fails() && flip_like.is_none());
    let fails = logits_fail
        || accepted_loss.iter().any(|result| !result.passed)
        || partings.iter().any(|parting| parting.kind == PartingKind::Disagreement)
        || routing.as_ref().is_some_and(|routing| routing.faulty);
    let mut doubts =
        doubts::gather(judged, &floor, &judgement, &partings, layers.as_ref().map(|(report, _)| report), flip_like);
    doubts.retain(|doubt| doubt.in_inputs || !fails);
    let passed = if judged.positions().all(|position| position.identical) && partings.is_empty() {
        Verdict::Identical
    } else {
        Verdict::Noise
    };
    let decide = |fails: bool, in_doubt: bool| match (fails, in_doubt) {
        (true, _) => Verdict::Diverged,
        (_, true) => Verdict::Inconclusive,
        _ => passed,
    };
    let opinion = decide(fails, !doubts.is_empty());

    let has_rules = judged.options.has_rules();
    let power = (opinion == passed || has_rules).then(|| power_of(judged, &floor, &judgement)).flatten();
    let noise = if floor.sample.allowance.measured {
        Some(Noise::Baseline)
    } else {
        (opinion == Verdict::Noise).then_some(Noise::Candidate)
    };
    let mut rules = rules::check_rules(judged, noise, power.as_ref())?;
    rules.extend(judged.options.top_n.map(|n| partings::check_top_n(judged, n)).transpose()?);
    let by_rules = decide(lost || rules.iter().any(|rule| !rule.passed), doubts.iter().any(|doubt| doubt.in_inputs));
    Ok(Ruling {
        verdict: if has_rules { by_rules } else { opinion },
        suggested_limits: noise.and_then(|noise| rules::suggest_limits(judged, noise)),
        opinion,
        doubts,
        floor,
        judgement,
        logits_fail,
        power,
        rules,
        accepted_loss,
        partings,
        layers,
        routing,
    })
}

fn power_of(judged: &Judged, floor: &Floor, judgement: &Judgement) -> Option<Power> {
    if judgement.fails() {
        // What a correct candidate's pass would have been worth.
        let as_noise = |reading: Reading| Reading { error: reading.noise, ..reading };
        let correct = |point: &Point| Point {
            error: as_noise(point.error),
            peak: as_noise(point.peak),
            slope: 0.0,
            top: None,
            ..*point
        };
        return power::power(judged, &floor.sample.with_points(floor.sample.points.iter().map(correct)));
    }
    match floor.source {
        // A larger error would be put down to a coarser precision, so only the coarsest one sets a limit.
        PrecisionSource::ErrorSize => power::power(judged, &judged.sample(Precision::Bf16, false)),
        _ => power::power(judged, &floor.sample),
    }
}
