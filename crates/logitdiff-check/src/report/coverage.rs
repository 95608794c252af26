//! Each relation's own verdict, with how it knows that its path was taken.

use logitdiff_core::Verdict;

use super::body::RelationResult;
use super::{draws, rows};
use crate::relations::{Coverage, RELATIONS, Relation, Seen};
use crate::scenario::Kind;
use crate::search::{Doubt, Examiner, Fault};
use crate::trials::Stop;

/// Of all relations, or of those that a replay has sent.
pub fn results(examiner: &Examiner, is_replay: bool) -> Vec<RelationResult> {
    let mut results = Vec::new();
    for relation in &RELATIONS {
        let (verdict, coverage) = result(relation, examiner);
        if !is_replay || verdict == Some(Verdict::Diverged) || examiner.seen.contains_key(&relation.kind) {
            results.push(RelationResult {
                relation: relation.kind,
                verdict,
                coverage,
            });
        }
    }
    results.sort_by_key(|own| own.relation);
    results
}

fn result(relation: &Relation, examiner: &Examiner) -> (Option<Verdict>, String) {
    let kind = relation.kind;
    if let Some(fault) = examiner.faults.iter().find(|fault| fault.kind() == kind) {
        let evidence = match fault {
            Fault::Rows(fault) => rows::repeats_in_words(&fault.confirmed, &examiner.noise),
            Fault::Draws(fault) => format!("in {} draws on fresh prompts", fault.tallies.of(fault.symptom).count),
        };
        return (Some(Verdict::Diverged), evidence);
    }
    let doubt = match examiner.doubts.iter().find(|(own, _)| *own == kind) {
        Some((_, Doubt::AfterAFault)) => Some("it differs too, perhaps through the same fault"),
        Some((_, Doubt::Fails(_))) => Some("the server fails its requests"),
        Some(_) => Some("a suspicion was neither confirmed nor cleared"),
        None => (kind == Kind::Decode && examiner.noise.is_too_high())
            .then_some("it is noisier than the precision explains"),
    };
    if let Some(doubt) = doubt {
        return (Some(Verdict::Inconclusive), doubt.to_owned());
    }
    let nothing = Seen::default();
    let seen = examiner.seen.get(&kind).unwrap_or(&nothing);
    let has_results = if kind == Kind::Sampler {
        examiner.draws > 0
    } else {
        seen.rows > 0
    };
    let was_cut_short = seen.trials == 0 && (seen.skipped > 0 || examiner.bench.guest.stop.is_some());
    match ((relation.coverage)(seen, &examiner.bench.facts), &seen.refusal) {
        (_, Some(refusal)) if !has_results => (None, format!("the server {}", refusal.describe())),
        (Coverage::NotExercised(reason), _) if !was_cut_short || !has_scenarios(relation, examiner) => (None, reason),
        _ if was_cut_short => (None, why_it_was_not_reached(examiner).to_owned()),
        (Coverage::Exercised(limit), _) if has_results && kind == Kind::Sampler => {
            let sensitivity = draws::sensitivity(examiner.draws, &examiner.tallies);
            let coverage = if limit.is_empty() {
                sensitivity
            } else {
                format!("{} draws; {limit}", examiner.draws)
            };
            (Some(Verdict::Noise), coverage)
        }
        (Coverage::Exercised(how), _) if has_results => (
            Some(if seen.is_identical() {
                Verdict::Identical
            } else {
                Verdict::Noise
            }),
            how,
        ),
        _ => (None, "it gave no rows to compare".to_owned()),
    }
}

fn why_it_was_not_reached(examiner: &Examiner) -> &'static str {
    match examiner.bench.guest.stop {
        Some(Stop::Lost { .. }) => "the server stopped answering before its turn",
        Some(Stop::Interrupted) => "the check was interrupted before its turn",
        Some(Stop::OutOfTime) | None => "no time was left for it",
    }
}

fn has_scenarios(relation: &Relation, examiner: &Examiner) -> bool {
    let facts = &examiner.bench.facts;
    let scenarios = (relation.scenarios)(0, facts, &mut fastrand::Rng::with_seed(0));
    scenarios.iter().any(|scenario| facts.allows(scenario))
}
