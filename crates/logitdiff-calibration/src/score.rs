//! Replays the cases through the judge, and counts its right and wrong answers.

use std::collections::BTreeMap;
use std::fmt::Write;
use std::sync::Mutex;

use logitdiff_core::internal::parallel::{cores, for_each_job};
use logitdiff_core::internal::{Basis, Control, Measurements, conclude};
use logitdiff_core::{Options, Report, Result, Verdict};
use serde_json::json;

use crate::case::{Answer, Case, Truth};

/// These name one exact cause, so claiming one that is not there misleads.
const EXACT_PATTERNS: [&str; 6] = [
    "shifted",
    "scaled",
    "softcapped",
    "sequences-swapped",
    "vocabulary-range",
    "non-finite",
];
const POSITION_SLACK: u32 = 2;

/// What the user gives beside the two runs.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Given {
    BaselineAndPrecision,
    Precision,
    Nothing,
}

#[derive(Default)]
struct Score {
    correct: usize,
    passed: usize,
    false_alarms: usize,
    bugs: usize,
    caught: usize,
    stopped: usize,
    patterns: usize,
    named: usize,
    wrong_causes: usize,
    misses: Vec<String>,
}

/// A table of the scores, and then every case that is not wholly right.
pub fn scores(cases: &[Case]) -> Result<String> {
    let mut jobs = Vec::new();
    for case in cases {
        jobs.push((case, Given::BaselineAndPrecision));
        // Of whole rows, the error is the same whether or not a baseline was measured beside it.
        if case.measurements.setup.basis == Basis::Dense {
            jobs.extend([(case, Given::Precision), (case, Given::Nothing)]);
        }
    }
    let scores = Mutex::new(BTreeMap::<(&str, Given), Score>::new());
    for_each_job(jobs, cores(), |_: &mut (), (case, given)| {
        let report = replay(case, given)?;
        scores
            .lock()
            .expect("no job panics")
            .entry((&case.set, given))
            .or_default()
            .add(&case.truth, &report);
        Ok(())
    })?;
    Ok(tabulate(scores.into_inner().expect("no job panics")))
}

fn replay(case: &Case, given: Given) -> Result<Report> {
    let mut measurements = case.measurements.clone();
    if given != Given::BaselineAndPrecision {
        remove_baseline(&mut measurements);
    }
    let mut options = Options::default();
    options.precision = (given != Given::Nothing).then_some(case.truth.precision);
    conclude(measurements, &options, Control::default())
}

fn remove_baseline(measurements: &mut Measurements) {
    measurements.setup.baselines.clear();
    measurements.profiles.baseline = Default::default();
    for position in measurements
        .sequences
        .iter_mut()
        .flat_map(|sequence| &mut sequence.positions)
    {
        position.noise = None;
        position.from_baseline = None;
        if let Some(states) = &mut position.states {
            states.routing.baseline = None;
        }
    }
}

impl Score {
    fn add(&mut self, truth: &Truth, report: &Report) {
        let verdict = report.verdict();
        let mut found: Vec<String> = report
            .findings()
            .iter()
            .map(|finding| json!(finding.pattern).to_string().replace('"', ""))
            .collect();
        let is_wrong_cause =
            |pattern: &String| EXACT_PATTERNS.contains(&pattern.as_str()) && truth.pattern.as_ref() != Some(pattern);
        let mut is_right = !found.iter().any(is_wrong_cause);
        self.wrong_causes += usize::from(!is_right);
        match truth.answer {
            Answer::Noise => {
                self.correct += 1;
                self.passed += usize::from(verdict.passes());
                self.false_alarms += usize::from(verdict == Verdict::Diverged);
                is_right &= verdict.passes();
            }
            Answer::Bug => {
                self.bugs += 1;
                self.caught += usize::from(verdict == Verdict::Diverged);
                self.stopped += usize::from(!verdict.passes());
                is_right &= verdict == Verdict::Diverged;
            }
            Answer::Lossy => {}
        }
        let is_named = if let Some(layer) = truth.layer {
            let first_divergent = json!(report)["layers"]["first_divergent"].take();
            found = vec![format!("layer {first_divergent}")];
            Some(first_divergent == layer)
        } else {
            truth
                .pattern
                .as_ref()
                .map(|pattern| found.first() == Some(pattern) && starts_where_planted(truth, report))
        };
        self.patterns += usize::from(is_named.is_some());
        self.named += usize::from(is_named == Some(true));
        if !is_right || is_named == Some(false) {
            self.misses.push(
                format!("{}: {verdict} {}", truth.name, found.join(", "))
                    .trim_end()
                    .to_owned(),
            );
        }
    }
}

fn starts_where_planted(truth: &Truth, report: &Report) -> bool {
    let found = report.findings().first().and_then(|finding| finding.first_position);
    truth
        .first_position
        .is_none_or(|planted| found.is_some_and(|found| found.abs_diff(planted) <= POSITION_SLACK))
}

fn tabulate(scores: BTreeMap<(&str, Given), Score>) -> String {
    let mut table = format!("{:<42}passed  false alarms  caught  stopped  named  wrong causes\n", "");
    let mut misses = String::new();
    for ((set, given), mut score) in scores {
        let title = match given {
            Given::BaselineAndPrecision => set.to_owned(),
            Given::Precision => format!("{set}, no baseline"),
            Given::Nothing => format!("{set}, no baseline or precision"),
        };
        let share = |count: usize, of: usize| format!("{count}/{of}");
        let _ = writeln!(
            table,
            "{title:<42}{:>6}{:>14}{:>8}{:>9}{:>7}{:>14}",
            share(score.passed, score.correct),
            score.false_alarms,
            share(score.caught, score.bugs),
            score.stopped,
            share(score.named, score.patterns),
            score.wrong_causes,
        );
        score.misses.sort();
        let _ = writeln!(misses, "\n{title}");
        misses.extend(score.misses.iter().map(|miss| format!("  {miss}\n")));
    }
    table + &misses
}
