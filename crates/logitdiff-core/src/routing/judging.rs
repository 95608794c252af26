//! Takes a sample to the judge with its allowances: the usual ones for a pass, and the widest ones for a failure.

use super::allowance::{Formula, Variant};
use super::counts::{assumed_flips, class_by_count};
use super::flips::Flips;
use super::target::Target;
use super::token::Class;
use super::unseen;
use crate::judge::{Judgement, Point, Sample, Test, judge};
use crate::measure::Role;
use crate::selection::Selection;
use crate::{limits, stats};

/// Why flips leave a run in doubt. Sequences are numbered as in the reference.
#[derive(Debug, Clone, Copy)]
pub enum FlipLike {
    /// The routers show a flip at `flip`, and from position `from` on the error is more than one usually leaves.
    LargeEcho { sequence: usize, flip: u32, from: u32 },
    /// The routers show flips that are not clearly harmless.
    UnclearFlips,
    /// No router shows them, but so many positions stand out as flips do. The other figures are of the largest.
    Unseen { count: usize, position: u32, ratio: f32 },
    /// So many positions stand out from the noise, which is far more than the flips of a correct run give.
    TooMany { count: usize },
}

/// Raises the noise of `sample` to what the near ties of the run in `role` usually leave, and judges it.
pub fn judge_with_flips(
    selection: &Selection,
    flips: &Flips,
    role: Role,
    target: Target,
    sample: &mut Sample,
) -> Judgement {
    if flips.has_none(role) {
        return judge(sample);
    }
    let formula = Formula {
        selection,
        flips,
        role,
        target,
        variant: Variant::Usual,
    };
    let allowances = formula.allowances(sample);
    let median_noise = stats::median(sample.points.iter().map(|point| point.rms.noise)).unwrap_or(0.0);
    let has_baseline_flips = role == Role::Candidate && sample.settings.measured;
    // The judge multiplies its limits by this for another order of summing, which makes no echo larger.
    let room = sample.settings.room;

    let mut judged = Vec::with_capacity(sample.points.len());
    for (point, allowance) in sample.points.iter_mut().zip(allowances) {
        let allowed = allowance.own_flip.hypot(allowance.echo / room);
        let is_explained = allowance.own_flip >= point.rms.error;
        point.excused_up_to = allowance.largest_flip;
        point.is_uninformative |= is_explained;

        // The judge gets a copy without any flip in its noise. One there would count as the noise's tail, and so widen
        // the limit for every other position.
        let mut copy = *point;
        if has_baseline_flips && flips.is_near_tie_before(Role::Baseline, point, target) {
            limit_noise(&mut copy, limits::FLIP_STANDOUT * median_noise);
        }
        if is_explained {
            copy.excused_up_to = Some(f32::INFINITY);
        } else {
            copy.allow(allowed);
        }
        judged.push(copy);
        point.allow(allowed);
    }
    judge(&sample.with_points(judged))
}

fn limit_noise(point: &mut Point, most: f32) {
    if point.rms.noise > most {
        point.peak.noise *= most / point.rms.noise;
        point.rms.noise = most;
    }
}

/// For logits that fail with their usual allowances: whether flips may be the cause all the same.
pub fn explain_by_flips(
    selection: &Selection,
    flips: &Flips,
    role: Role,
    sample: &Sample,
    judgement: &Judgement,
) -> Option<FlipLike> {
    // A flip's error is unrelated to the reference's values and to their ids.
    let mut failures = judgement.failures();
    if failures.any(|found| matches!(found.test, Test::Slope | Test::Offset | Test::Skew | Test::Range)) {
        return None;
    }
    let suspects = unseen::suspects(flips, role, sample, judgement);
    if flips.has_none(role) && suspects.is_empty() {
        return None;
    }
    let widest = Formula {
        selection,
        flips,
        role,
        target: Target::Logits,
        variant: Variant::Widest(&suspects),
    };
    if fails_beyond(widest, sample) {
        return None;
    }
    if let Some(largest) = suspects.largest() {
        return Some(FlipLike::Unseen {
            count: suspects.len(),
            position: largest.position,
            ratio: largest.ratio(),
        });
    }
    let usual = Formula {
        variant: Variant::Usual,
        ..widest
    };
    Some(large_echo(usual, sample).unwrap_or(FlipLike::UnclearFlips))
}

/// Judges only the positions that flips cannot account for. The others say nothing either way, and would dilute them.
fn fails_beyond(formula: Formula, sample: &Sample) -> bool {
    let mut rest = Vec::new();
    for (mut point, allowance) in sample.points.iter().copied().zip(formula.allowances(sample)) {
        let allowed = allowance.own_flip.hypot(allowance.echo);
        if allowed < point.rms.error.max(point.rms.noise) {
            point.excused_up_to = allowance.largest_flip;
            point.allow(allowed);
            rest.push(point);
        }
    }
    !rest.is_empty() && judge(&sample.with_points(rest)).fails()
}

/// The longest stretch after a near tie in which most positions are past their usual allowance.
fn large_echo(usual: Formula, sample: &Sample) -> Option<FlipLike> {
    let allowances = usual.allowances(sample);
    let mut votes = Vec::new();
    for (point, allowance) in sample.points.iter().zip(&allowances) {
        let is_past = allowance.latest_flip.is_some() && point.ratio() > sample.settings.room;
        votes.push(if is_past { 1.0 } else { -1.0 });
    }
    let (stretch, _) = stats::best_stretch(votes)?;
    let start = &sample.points[stretch.start];
    Some(FlipLike::LargeEcho {
        sequence: usual.selection.sequence(start).index,
        flip: allowances[stretch.start].latest_flip?,
        from: start.position,
    })
}

/// For logits that do not fail with their usual allowances: whether the flips are too doubtful for a pass.
pub fn doubt_about_flips(flips: &Flips, sample: &Sample) -> Option<FlipLike> {
    // A candidate that is lossy on purpose moves its routers by more than any baseline shows.
    if !flips.is_mixture || sample.settings.lossy {
        return None;
    }
    for point in &sample.points {
        if let Some(flip) = flips.at(Role::Candidate, point)
            && matches!(flip.class, Class::Unclear | Class::TooFrequent)
        {
            return Some(FlipLike::UnclearFlips);
        }
    }
    too_many_outstanding(flips, sample, true).or_else(|| too_many_outstanding(flips, sample, false))
}

/// Each flip is excused on its own, and a baseline's flips widen the limit for single positions. So a fault could pass
/// by striking many positions, each no harder than a flip. This counts them, at the flipped tokens and then at the
/// others.
fn too_many_outstanding(flips: &Flips, sample: &Sample, at_flips: bool) -> Option<FlipLike> {
    let mut count = 0;
    for point in sample.later_points() {
        if flips.at(Role::Candidate, point).is_some() != at_flips {
            continue;
        }
        // The point's own noise holds its allowance. That of an echo counts here, and that of its own flip does not.
        let expected_error = if at_flips {
            flips.median_noise
        } else {
            flips.median_noise.max(point.rms.noise)
        };
        count += usize::from(point.rms.error > limits::FLIP_STANDOUT * sample.settings.room * expected_error);
    }
    let expected = if sample.settings.measured {
        flips.outstanding_in_baseline(at_flips) as f32
    } else {
        assumed_flips(sample.points.len(), flips.precision)
    };
    (class_by_count(count, expected) != Class::NearTie).then_some(FlipLike::TooMany { count })
}
