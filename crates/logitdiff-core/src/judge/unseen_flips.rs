//! Error that looks like routing flips, in runs that hold no router logits. In bf16 flips are most of the noise, and a
//! baseline shows them. In finer precisions they are events that a baseline may not have. Some faults look the same,
//! so this can only turn a failure into a doubt.

use super::alarm::{Judgement, Test, judge};
use super::sample::{Channel, Point, Sample};
use crate::wording::times;
use crate::{Precision, limits, stats};

/// A clause that says what it looks like.
pub fn resembles_flips(sample: &Sample, judgement: &Judgement, precision: Precision) -> Option<String> {
    match precision {
        Precision::Fp32 => fading(sample, judgement),
        Precision::Tf32 | Precision::Fp16 => bursts(sample, judgement),
        _ => None,
    }
}

/// In fp16 a few tokens in a hundred flip, and one flip can set off others, above an otherwise clean run.
fn bursts(sample: &Sample, judgement: &Judgement) -> Option<String> {
    let (reckoning, points) = (judgement.telling(), || sample.points.iter().filter(|point| !point.first));
    let noises = || points().map(|point| point.error.noise);
    let baseline_has_none = stats::max(noises())? < limits::FLIP_BURST * stats::median(noises())?;
    let is_dense = sample.allowance.measured && baseline_has_none && points().count() >= limits::POSITIONS_TO_A_FLIP;
    let failing = || judgement.alarms.iter().filter(|alarm| alarm.fails);
    let is_bursty = reckoning.deviation > limits::BURSTY_DEVIATION || failing().all(|alarm| alarm.test == Test::Spike);
    let is_clean_between = stats::quantile(points().map(|point| point.error.excess()), 0.15)? <= reckoning.clean;
    let is_small = sample.points.iter().all(|point| point.error.error <= limits::FLIP_SIZE[1] * point.scale);
    let has_other_shape = reckoning.channel == Channel::Peak
        || failing().any(|alarm| matches!(alarm.test, Test::Slope | Test::Column | Test::Range));
    let loudest = times(stats::max(points().map(Point::ratio))?);
    (is_bursty && is_clean_between && is_small && !is_dense && !has_other_shape).then(|| {
        format!("the error comes in bursts of up to {loudest} the noise, as routing flips in a mixture of experts do")
    })
}

/// In fp32 a flip is rare: one loud position and a far fainter tail after it, in a few sequences.
fn fading(sample: &Sample, judgement: &Judgement) -> Option<String> {
    let reckoning = judgement.error();
    let (mut rest, mut starts, mut sequences) = (Vec::new(), Vec::new(), 0);
    for points in sample.points.chunk_by(|a, b| a.sequence == b.sequence) {
        sequences += 1;
        let is_flip = |point: &Point| {
            point.ratio() > limits::LEAST_SPIKE[1] && point.error.error > limits::FLIP_SIZE[0] * point.scale
        };
        let Some(start) = points.iter().position(is_flip) else {
            rest.extend_from_slice(points);
            continue;
        };
        let (spike, tail) = (&points[start], &points[start + 1..]);
        let echo = stats::median(tail.iter().map(|point| point.error.error))?;
        let audible = stats::median(tail.iter().take(16).map(|point| point.error.excess()))?
            > reckoning.level + limits::CLEAR_STEP.ln();
        let small = points.iter().all(|point| point.error.error <= limits::FLIP_SIZE[1] * point.scale);
        if !(audible && small && echo * limits::FLIP_TAIL < spike.error.error)
            || starts.iter().any(|other: &&Point| other.position == spike.position)
        {
            return None;
        }
        rest.extend_from_slice(&points[..start]);
        starts.push(spike);
    }
    let first = starts.first().filter(|_| starts.len() <= (sequences / 2).max(1) || rest.len() > 64 * starts.len())?;
    (!judge(&sample.with_points(rest)).fails()).then(|| {
        format!(
            "position {} is {} the noise and fades after, as a routing flip in a mixture of experts does",
            first.position,
            times(first.ratio())
        )
    })
}
