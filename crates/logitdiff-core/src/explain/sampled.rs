//! Generated tokens whose logprobs have a temperature or a truncation on one side only. The judge's test of sampled
//! tokens names the setting, and this file checks that nothing else is wrong.

use super::failure::{Explained, Failure};
use super::finding::Shape;
use crate::judge::Test;
use crate::verdict::skew_of_generated;

pub fn find(failure: &Failure) -> Option<Explained> {
    if !failure.judgement.has(Test::Skew) {
        return None;
    }
    let (cause, skew) = skew_of_generated(failure.selection, failure.points())?;
    let mut prompt_points = failure.points().to_vec();
    prompt_points.retain(|point| !point.is_generated);
    // Where the prompts fail too, the fault lies in the model and not in the sampler.
    if failure.fails_with(&prompt_points) {
        return None;
    }
    Some(Explained::new(Shape::Skewed(cause, skew), prompt_points))
}
