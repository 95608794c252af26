//! Says where a failing run goes wrong. Exact causes are tried first. Each one that holds is taken out of the error,
//! and what is left is judged again, so that a second fault shows.

mod isolated;
mod landmarks;
mod misplaced;
mod non_finite;
mod onset;
mod range;
mod scaled;
mod softcap;
mod spread;

use crate::judge::{Channel, Judged, Judgement, Point, Reckoning, Ruling, Sample, judge_sample};
use crate::report::body::Finding;
use crate::stats;

/// What is still to be explained.
struct Case<'a> {
    judged: &'a Judged<'a>,
    sample: Sample,
    judgement: Judgement,
}

/// A finding, and the points as they would be without its fault.
struct Explanation {
    finding: Finding,
    rest: Vec<Point>,
    /// The ratio to the noise that is left where the fault was, if the points do not show it.
    remaining: Option<f32>,
}

type Explainer = fn(&Case) -> Option<Explanation>;

const EXPLAINERS: [Explainer; 11] = [
    misplaced::swapped,
    misplaced::shifted,
    softcap::explain,
    scaled::explain,
    range::explain,
    isolated::alone,
    spread::some_sequences,
    onset::explain,
    isolated::beside_another,
    spread::position_dependent,
    spread::uniform,
];

pub fn explain(judged: &Judged, ruling: &Ruling) -> Vec<Finding> {
    let mut findings: Vec<Finding> = non_finite::explain(judged).into_iter().collect();
    let mut case = Case { judged, sample: ruling.floor.sample.clone(), judgement: ruling.judgement.clone() };
    for explainer in EXPLAINERS {
        if !ruling.logits_fail || !case.judgement.fails() {
            break;
        }
        let Some(Explanation { mut finding, rest, remaining }) = explainer(&case) else { continue };
        if findings.iter().any(|earlier| earlier.pattern == finding.pattern) {
            continue;
        }
        case.sample.points = rest;
        case.judgement = judge_sample(&case.sample);
        finding.remaining = remaining.or((!case.sample.points.is_empty()).then(|| case.judgement.error().ratio));
        findings.push(finding);
    }
    findings
}

impl Case<'_> {
    fn points(&self) -> &[Point] {
        &self.sample.points
    }

    fn sequences(&self) -> impl Iterator<Item = &[Point]> + Clone {
        self.points().chunk_by(|a, b| a.sequence == b.sequence)
    }

    fn reckoning(&self) -> &Reckoning {
        self.judgement.telling()
    }

    /// On the channel that shows the fault. A row that is quieter than the noise is no cleaner than one at it.
    fn excess(&self, point: &Point) -> f32 {
        let reckoning = self.reckoning();
        let quietest = if self.sample.allowance.judges_size { reckoning.level.min(0.0) } else { reckoning.level };
        point.reading(reckoning.channel).excess().max(quietest - 2.0 * reckoning.deviation)
    }

    fn mean_excess<'a>(&self, points: impl IntoIterator<Item = &'a Point>) -> Option<f32> {
        stats::mean(points.into_iter().map(|point| self.excess(point)))
    }

    fn is_loud(&self, point: &Point) -> bool {
        self.excess(point) > self.reckoning().clean + 2.0 * self.reckoning().deviation
    }

    /// The numbers, in the reference, of the sequences that these points lie in.
    fn sequence_numbers<'a>(&self, points: impl IntoIterator<Item = &'a Point>) -> Vec<usize> {
        let mut numbers: Vec<usize> = points.into_iter().map(|point| self.judged.sequence(point).index).collect();
        numbers.dedup();
        numbers
    }

    /// "the noise", or what stands for it.
    fn noise(&self) -> &'static str {
        match (self.sample.allowance.measured, self.reckoning().channel) {
            (true, Channel::Error) => "the noise",
            (true, Channel::Peak) => "the noise in single logits",
            (false, Channel::Error) => "the assumed noise",
            (false, Channel::Peak) => "the assumed noise in single logits",
        }
    }
}

/// The point with only `error` left. That is estimated from a few values, so anything near the noise counts as noise.
fn left_with(point: &Point, error: f32) -> Point {
    const ROUGHNESS: f32 = 4.0;
    let ratio = error / point.error.noise;
    let ratio = if ratio < ROUGHNESS { 1.0 } else { ratio };
    let mut left = Point { slope: 0.0, top: None, ..*point };
    left.error.error = (ratio * point.error.noise).min(point.error.error);
    left.peak.error = (ratio * point.peak.noise).min(point.peak.error);
    left
}

/// At most `most` of the items, evenly spread.
fn sampled<T>(items: &[T], most: usize) -> impl Iterator<Item = &T> + Clone {
    items.iter().step_by(items.len().div_ceil(most).max(1))
}
