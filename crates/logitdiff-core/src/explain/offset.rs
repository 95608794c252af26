//! Listed logprobs that are right among themselves, and all too high or too low.
//!
//! A point's offset is ln(the candidate's probability of the listed tokens / the reference's). If the candidate
//! renormalises its top tokens, which held 90% of a row's probability, that row's offset is ln(1 / 0.9) = 0.105.

use super::failure::{Explained, Failure};
use super::finding::{Offset, Party, Shape};
use crate::judge::{Point, Test};
use crate::{limits, stats};

pub fn find(failure: &Failure) -> Option<Explained> {
    if !failure.judgement.has(Test::Offset) {
        return None;
    }
    let offsets: Vec<f32> = failure.points().iter().filter_map(|point| point.offset).collect();
    let offset = stats::median(offsets.iter().copied())?;
    let rest: Vec<Point> = failure.points().iter().map(without_offset).collect();
    if failure.fails_with(&rest) {
        return None;
    }

    // Renormalising adds what each row has lost, which differs from row to row. Anything else is much the same in all.
    let scatter = stats::median(offsets.iter().map(|own| (own - offset).abs()))?;
    let differs_by_row = scatter > limits::RENORMALISED_SCATTER * offset.abs();
    let higher_side = if offset > 0.0 {
        Party::Candidate
    } else {
        Party::Reference
    };
    let is_renormalised = differs_by_row && holds_logprobs(failure, higher_side);
    let shape = Shape::Offset(Offset {
        offset,
        renormalised: is_renormalised.then_some(higher_side),
    });
    Some(Explained::new(shape, rest))
}

fn without_offset(point: &Point) -> Point {
    let offset = point.offset.unwrap_or(0.0);
    let variance_about_offset = (point.rms.error.powi(2) - offset.powi(2)).max(0.0);
    let mut left = Point { offset: None, ..*point };
    // Beside a large offset, f32 keeps few digits of the rest. The peak was taken about the mean, so it is a bound.
    left.rms.error = variance_about_offset.sqrt().min(point.peak.error);
    left
}

fn holds_logprobs(failure: &Failure, side: Party) -> bool {
    failure.selection.positions().all(|position| match side {
        Party::Reference => position.reference.normalised,
        Party::Candidate => position.candidate.normalised,
    })
}
