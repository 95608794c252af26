//! Listed logprobs that are right among themselves, and all too high or too low.

use super::case::{Case, Found};
use super::finding::{Offset, Party, Shape};
use crate::judge::{Point, Test};
use crate::{limits, stats};

pub fn find(case: &Case) -> Option<Found> {
    let offsets = || case.points().iter().filter_map(|point| point.offset);
    let offset = stats::median(offsets()).filter(|_| case.judgement.has(Test::Offset))?;
    let rest: Vec<Point> = case.points().iter().map(without_offset).collect();
    if case.fails_with(&rest) {
        return None;
    }
    // Renormalising adds what each row has lost, which differs from row to row. Anything else is much the same in all.
    let scatter = stats::median(offsets().map(|own| (own - offset).abs()))?;
    let side = if offset > 0.0 {
        Party::Candidate
    } else {
        Party::Reference
    };
    let renormalised =
        (scatter > limits::RENORMALISED_SCATTER * offset.abs() && is_logprobs(case, side)).then_some(side);
    Some(Found {
        shape: Shape::Offset(Offset { offset, renormalised }),
        rest,
        remaining: None,
    })
}

fn without_offset(point: &Point) -> Point {
    let mut left = Point { offset: None, ..*point };
    let centred = (point.rms.error.powi(2) - point.offset.unwrap_or(0.0).powi(2))
        .max(0.0)
        .sqrt();
    // Beside a large offset, f32 keeps little of the rest, but the peak was taken about the mean.
    left.rms.error = centred.min(point.peak.error);
    left
}

fn is_logprobs(case: &Case, side: Party) -> bool {
    case.selection.positions().all(|position| match side {
        Party::Reference => position.reference.normalised,
        Party::Candidate => position.candidate.normalised,
    })
}
