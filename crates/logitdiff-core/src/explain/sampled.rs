//! Generated tokens whose logprobs have a temperature or a truncation on one side only.

use super::case::{Case, Found};
use super::finding::Shape;
use crate::judge::Test;
use crate::verdict::skew_of_generated;

pub fn find(case: &Case) -> Option<Found> {
    let (cause, skew) = skew_of_generated(case.selection, case.points())?;
    let rest = case
        .points()
        .iter()
        .filter(|point| !point.is_generated)
        .copied()
        .collect::<Vec<_>>();
    // Where the prompts fail too, the fault lies in the model.
    (case.judgement.has(Test::Skew) && !case.fails_with(&rest)).then_some(Found {
        shape: Shape::Skewed(cause, skew),
        rest,
        remaining: None,
    })
}
