//! Tries the patterns, exact causes first. Each one that holds is taken out of the error, and what is left is judged
//! again, so that a second fault shows.

use super::failure::{Explained, Failure};
use super::finding::Finding;
use super::hints::{Hint, hints};
use super::{isolated, misplaced, non_finite, offset, onset, range, sampled, scaled, softcap, spread};
use crate::judge::judge;
use crate::selection::Selection;
use crate::verdict::Opinion;

pub struct Explanation {
    /// The best one first.
    pub findings: Vec<Finding>,
    pub hints: Vec<Hint>,
}

/// A pattern that names an exact cause comes before one that names only a place, and `uniform` holds for anything.
const PATTERNS: [fn(&Failure) -> Option<Explained>; 13] = [
    misplaced::swapped,
    misplaced::shifted,
    softcap::find,
    scaled::find,
    offset::find,
    sampled::find,
    range::find,
    isolated::alone,
    spread::some_sequences,
    onset::find,
    isolated::beside_another,
    spread::growth,
    spread::uniform,
];

pub fn explain(selection: &Selection, opinion: &Opinion) -> Explanation {
    let findings = if opinion.logits_fail {
        find_all(selection, opinion)
    } else {
        Vec::new()
    };
    Explanation {
        hints: hints(selection, opinion, &findings),
        findings,
    }
}

fn find_all(selection: &Selection, opinion: &Opinion) -> Vec<Finding> {
    let mut findings = Vec::from_iter(non_finite::find(selection));
    let mut failure = Failure {
        selection,
        sample: opinion.floor.sample.clone(),
        judgement: opinion.judgement.clone(),
    };
    for find in PATTERNS {
        if !failure.judgement.fails() {
            break;
        }
        let Some(Explained {
            shape,
            rest,
            mut remaining,
        }) = find(&failure)
        else {
            continue;
        };
        let pattern = shape.pattern();
        if findings.iter().any(|earlier| earlier.shape.pattern() == pattern) {
            continue;
        }
        let channel = failure.summary().channel;
        failure.sample.points = rest;
        failure.judgement = judge(&failure.sample);
        if remaining.is_none() && !failure.points().is_empty() {
            remaining = Some(failure.judgement.rms().ratio);
        }
        findings.push(Finding {
            shape,
            channel,
            remaining,
        });
    }
    findings
}
