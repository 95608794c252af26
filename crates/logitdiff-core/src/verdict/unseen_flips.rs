//! Error that looks like routing flips, in runs that hold no router logits. In bf16 flips are most of the noise, and a
//! baseline shows them. In finer precisions they are events that a baseline may not have. Some faults look the same,
//! so this can only turn a failure into a doubt.

use crate::judge::{Channel, Judgement, Point, Sample, Test, judge};
use crate::precision::Precision;
use crate::{limits, stats};

#[derive(Debug, Clone, Copy)]
pub enum FlipLike {
    /// Bursts above an otherwise clean run, up to this ratio.
    Bursts { loudest: f32 },
    /// One loud position, and a far fainter tail after it.
    Fading { position: u32, ratio: f32 },
    /// The routers show the flips, and the error after them is more than they usually leave.
    LoudEcho,
}

pub fn resembles_flips(sample: &Sample, judgement: &Judgement, precision: Precision) -> Option<FlipLike> {
    match precision {
        Precision::Fp32 => fading(sample, judgement),
        Precision::Tf32 | Precision::Fp16 => bursts(sample, judgement),
        _ => None,
    }
}

fn are_flip_sized(points: &[Point]) -> bool {
    points
        .iter()
        .all(|point| point.rms.error <= limits::LARGEST_FLIP * point.scale)
}

/// In fp16 a few tokens in a hundred flip, and one flip can set off others.
fn bursts(sample: &Sample, judgement: &Judgement) -> Option<FlipLike> {
    let summary = judgement.failing_channel();
    let points = sample.later_points();
    let noises = points.clone().map(|point| point.rms.noise);
    let baseline_has_none = stats::max(noises.clone())? < limits::FLIP_BURST * stats::median(noises.clone())?;
    let is_dense_model =
        sample.allowance.measured && baseline_has_none && noises.count() >= limits::POSITIONS_TO_A_FLIP;

    let is_bursty =
        summary.deviation > limits::BURSTY_DEVIATION || judgement.failures().all(|found| found.test == Test::Spike);
    let between_bursts = stats::quantile(
        points.clone().map(|point| point.rms.log_ratio()),
        limits::CLEAN_BETWEEN_BURSTS,
    )?;
    let has_other_shape = summary.channel == Channel::Peak
        || judgement.failures().any(|found| {
            matches!(
                found.test,
                Test::Slope | Test::Offset | Test::Column | Test::Range | Test::Skew
            )
        });
    let resembles = is_bursty && between_bursts <= summary.clean && are_flip_sized(&sample.points);
    (resembles && !is_dense_model && !has_other_shape).then_some(FlipLike::Bursts {
        loudest: stats::max(points.map(Point::ratio))?,
    })
}

/// In fp32 a flip is rare, so it strikes a few sequences, each at a position of its own, and all before it is clean.
fn fading(sample: &Sample, judgement: &Judgement) -> Option<FlipLike> {
    let is_flip = |point: &Point| {
        point.ratio() > limits::SPIKE_IN_BURSTY_NOISE && point.rms.error > limits::SMALLEST_FLIP * point.scale
    };
    let mut flips: Vec<&Point> = Vec::new();
    let mut untouched = Vec::new();
    for points in sample.sequences() {
        let start = points.iter().position(is_flip).unwrap_or(points.len());
        untouched.extend_from_slice(&points[..start]);
        let Some((flip, after)) = points[start..].split_first() else {
            continue;
        };
        let is_at_own_position = flips.iter().all(|other| other.position != flip.position);
        if !(is_at_own_position && are_flip_sized(points) && has_faint_echo(flip, after, judgement.rms().level)) {
            return None;
        }
        flips.push(flip);
    }
    let first = flips.first()?;
    let are_rare = flips.len() <= (sample.sequences().count() / 2).max(1);
    (are_rare && !judge(&sample.with_points(untouched)).fails()).then(|| FlipLike::Fading {
        position: first.position,
        ratio: first.ratio(),
    })
}

/// Later positions attend to a flipped one, which a wrongly written row does not make them do.
fn has_faint_echo(flip: &Point, after: &[Point], clean_level: f32) -> bool {
    let next = stats::median(
        after
            .iter()
            .take(limits::ECHO_POSITIONS)
            .map(|point| point.rms.log_ratio()),
    );
    let echo = stats::median(after.iter().map(|point| point.rms.error));
    next.is_some_and(|next| next > clean_level + limits::CLEAR_STEP.ln())
        && echo.is_some_and(|echo| echo * limits::FLIP_TAIL < flip.rms.error)
}
