//! Tries the patterns, exact causes first. Each one that holds is taken out of the error, and what is left is judged
//! again, so that a second fault shows.

use super::case::{Case, Found};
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

const PATTERNS: [fn(&Case) -> Option<Found>; 13] = [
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
    let mut case = Case {
        selection,
        sample: opinion.floor.sample.clone(),
        judgement: opinion.judgement.clone(),
    };
    for find in PATTERNS {
        if !case.judgement.fails() {
            break;
        }
        let Some(Found { shape, rest, remaining }) = find(&case) else {
            continue;
        };
        if findings
            .iter()
            .any(|earlier| earlier.shape.pattern() == shape.pattern())
        {
            continue;
        }
        let channel = case.summary().channel;
        case.sample.points = rest;
        case.judgement = judge(&case.sample);
        let of_the_rest = (!case.points().is_empty()).then(|| case.judgement.rms().ratio);
        findings.push(Finding {
            shape,
            channel,
            remaining: remaining.or(of_the_rest),
        });
    }
    findings
}
