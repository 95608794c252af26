//! Assembles the report, and writes the replay file of each fault.

use logitdiff_core::Verdict;
use logitdiff_core::internal::wording::{count, doubt_sentence};

use super::body::{Body, Finding, Metrics, RelationResult, SCHEMA_VERSION};
use super::doubts::reasons_for_doubt;
use super::forms::{CheckReport, Series};
use super::occasion::Occasion;
use super::reference::against_reference;
use super::remarks::remarks;
use super::{coverage, curl, draws, rows};
use crate::replay::Replay;
use crate::rows::{Inquiry, trials_not_to_miss};
use crate::scenario::Kind;
use crate::search::{Examiner, Fault};
use crate::trials::Stop;

const FEWEST_REPLAYED_TRIALS: usize = 4;

pub fn report(examiner: &Examiner, occasion: &Occasion) -> CheckReport {
    let (bench, mut notes) = (&examiner.bench, Vec::new());
    let mut findings: Vec<Finding> = Vec::new();
    for fault in &examiner.faults {
        findings.extend(findings_of(fault, examiner, occasion, &mut notes));
    }
    findings.sort_by_key(|finding| !finding.leaks);
    let mut relations = coverage::results(examiner, occasion.replayed.is_some());
    for result in &mut relations {
        let is_needed_too = findings.iter().any(|finding| finding.relation == result.relation);
        if is_needed_too && result.verdict != Some(Verdict::Diverged) {
            (result.verdict, result.coverage) = (Some(Verdict::Diverged), "the fault needs a hit".to_owned());
        }
    }
    let mut reasons = reasons_for_doubt(examiner, occasion);
    let against_reference = against_reference(occasion);
    findings.extend(against_reference.findings);
    relations.extend(against_reference.relations);
    reasons.extend(against_reference.reasons);
    let metrics = Metrics {
        requests: bench.guest.requests,
        rows: examiner.seen.values().map(|seen| seen.rows).sum(),
        draws: examiner.draws,
        seconds: (10.0 * occasion.seconds).round() / 10.0,
        noise: examiner.noise.level().unwrap_or(0.0),
        limit: examiner.noise.limit(),
    };
    let (verdict, summary) = match (findings.first(), reasons.first()) {
        (Some(finding), _) => (Verdict::Diverged, finding.summary.clone()),
        (None, Some((reason, _))) => (Verdict::Inconclusive, reason.clone()),
        (None, None) => pass(examiner, &relations, &metrics, occasion),
    };
    notes.extend(remarks(examiner, occasion, verdict));
    let in_flight = match &bench.guest.stop {
        Some(Stop::Lost { in_flight, .. }) => in_flight
            .iter()
            .map(|wire| curl::command(wire, &bench.guest.server))
            .collect(),
        _ => Vec::new(),
    };
    let body = Body {
        schema_version: SCHEMA_VERSION,
        verdict,
        summary,
        server: bench.guest.server.root().to_owned(),
        engine: bench.facts.features.engine.to_owned(),
        model: bench.facts.features.model.clone(),
        seed: occasion.seed,
        metrics,
        findings,
        relations,
        doubts: reasons
            .iter()
            .map(|(reason, step)| doubt_sentence(reason, Some(step)))
            .collect(),
        in_flight,
        notes,
    };
    CheckReport::new(body, replay_command(examiner, occasion), Series::all_of(examiner))
}

fn findings_of(fault: &Fault, examiner: &Examiner, occasion: &Occasion, notes: &mut Vec<String>) -> Vec<Finding> {
    let noise = &examiner.noise;
    let (mut finding, scenario, script, trials) = match fault {
        Fault::Draws(fault) => (
            draws::finding(fault),
            &fault.scenario,
            &fault.script,
            fault.trials_for_a_replay(),
        ),
        Fault::Rows(fault) => {
            let least = fault.least();
            let loudest = least
                .trials()
                .max_by(|one, other| one.largest_error().total_cmp(&other.largest_error()));
            let trials = trials_to_show(least, examiner);
            let finding = rows::finding(fault, noise, &examiner.bench.facts);
            (
                finding,
                &least.scenario,
                &loudest.unwrap_or(&least.first).script,
                trials,
            )
        }
    };
    finding.requests = Some(scenario.calls.len());
    finding.curl = curl::script(script, &examiner.bench.guest.server);
    let replay = Replay::new(
        finding.relation,
        &finding.summary,
        trials.max(FEWEST_REPLAYED_TRIALS),
        scenario,
    );
    match occasion.replayed.map_or_else(
        || replay.write(occasion.folder, occasion.reports),
        |(path, _)| Ok(path.to_owned()),
    ) {
        Ok(path) => finding.replay = Some(path.display().to_string()),
        Err(error) => notes.push(format!("No replay file was written: {}.", error.cause())),
    }
    let mut findings = vec![finding.clone()];
    if matches!(finding.relation, Kind::Abort | Kind::Adapter) && scenario.shares_a_prefix() {
        findings.push(Finding {
            relation: Kind::Cache,
            summary: "that fault needs a cache hit too".to_owned(),
            ..finding
        });
    }
    findings
}

fn trials_to_show(inquiry: &Inquiry, examiner: &Examiner) -> usize {
    // One more trial of each outcome keeps a few repeats from claiming that it always shows.
    let rate = (inquiry.showing_repeats(&examiner.noise) + 1) as f32 / (inquiry.repeats.len() + 2) as f32;
    trials_not_to_miss(rate)
}

/// All but the file's name.
fn replay_command(examiner: &Examiner, occasion: &Occasion) -> String {
    let rescales = |fault: &Fault| matches!(fault, Fault::Rows(own) if own.least().scenario.rescales_adapters());
    let mut words = vec!["logitdiff check".to_owned(), curl::quoted(occasion.url)];
    words.extend(
        examiner
            .faults
            .iter()
            .any(rescales)
            .then(|| "--allow-changes".to_owned()),
    );
    words.extend(
        examiner
            .noise
            .stated_precision()
            .map(|precision| format!("--precision {precision}")),
    );
    words.extend(occasion.larger_budget.map(|seconds| format!("--budget {seconds}")));
    words.join(" ") + " --replay"
}

fn pass(
    examiner: &Examiner,
    relations: &[RelationResult],
    metrics: &Metrics,
    occasion: &Occasion,
) -> (Verdict, String) {
    let is_identical = examiner.seen.values().all(|seen| seen.is_identical())
        && metrics.rows > 0
        && occasion
            .reference
            .is_none_or(|report| report.verdict() == Verdict::Identical);
    let exercised = relations.iter().filter(|own| own.verdict.is_some()).count();
    let summary = match occasion.replayed {
        Some((path, _)) => format!("the fault of {} does not show", path.display()),
        None => format!(
            "the server agrees with itself in {exercised} of {}, over {} and {}",
            count(relations.len(), "relation"),
            count(metrics.rows, "row"),
            count(metrics.draws, "draw"),
        ),
    };
    (
        if is_identical {
            Verdict::Identical
        } else {
            Verdict::Noise
        },
        summary,
    )
}
