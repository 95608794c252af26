//! Where only the actual tokens' logprobs are compared, no row shows a temperature or a truncation. The generated
//! tokens together do.

use crate::judge::{Channel, Evidence, Logprobs, Place, Point, Skew, SkewCause, Test, test_sampled};
use crate::run::Basis;
use crate::selection::Selection;

/// The setting that one side has and the other lacks, if any. The candidate is taken for the sampler, and the tests
/// hold the other way round too.
pub fn skew_of_generated(selection: &Selection, points: &[Point]) -> Option<(SkewCause, Skew)> {
    if selection.basis() != Basis::ActualToken {
        return None;
    }
    let logprobs = points.iter().filter(|point| point.is_generated).filter_map(|point| {
        let position = selection.position(point);
        Some(Logprobs {
            sampler: position.candidate.actual?,
            rescorer: position.reference.actual?,
        })
    });
    let skew = test_sampled(logprobs)?;
    // A difference that no setting explains is left to the tests of size, which know the floor.
    skew.fault
        .filter(|&cause| cause != SkewCause::Unknown)
        .map(|cause| (cause, skew))
}

pub fn test(selection: &Selection, points: &[Point]) -> Option<Evidence> {
    let (_, skew) = skew_of_generated(selection, points)?;
    Some(Evidence {
        test: Test::Skew,
        channel: Channel::Rms,
        place: Place::Generated,
        size: skew.mass.ln().abs(),
        limit: skew.least_loss,
        fails: true,
    })
}
