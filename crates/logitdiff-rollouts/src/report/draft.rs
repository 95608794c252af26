//! A report as it grows, step by step. It holds the details of one step only, so its size hardly grows with the job's.

use super::body::{Body, SCHEMA_VERSION, Step};
use super::forms::RolloutReport;
use super::page::Profiles;
use super::words;
use super::worst::worst_tokens;
use crate::assess::{Assessment, Fault, Floor};
use crate::batch::Batch;
use crate::limits;
use crate::read::Leftovers;
use logitdiff_core::Verdict;
use logitdiff_core::internal::wording::{count, doubt_sentence, listed};
use logitdiff_files::Spelling;

pub struct Draft<'a> {
    dump: String,
    vocabulary: Option<&'a [Vec<u8>]>,
    spelling: Spelling,
    steps: Vec<Step>,
    /// The one step that is shown in full: the first with the worst verdict so far, or the last if all pass.
    detailed: Option<(Body, Profiles)>,
}

fn severity(verdict: Verdict) -> u8 {
    match verdict {
        Verdict::Identical => 0,
        Verdict::Noise => 1,
        Verdict::Inconclusive => 2,
        Verdict::Diverged => 3,
    }
}

impl<'a> Draft<'a> {
    pub fn new(dump: String, vocabulary: Option<&'a [Vec<u8>]>, spelling: Spelling) -> Self {
        Self {
            dump,
            vocabulary,
            spelling,
            steps: Vec::new(),
            detailed: None,
        }
    }

    pub fn add(&mut self, step: Option<u64>, batch: &Batch, assessment: &Assessment, floor: &Floor) {
        let verdict = assessment.verdict;
        let replaces_details = match &self.detailed {
            Some((body, _)) if body.verdict == verdict => verdict.passes(),
            Some((body, _)) => severity(verdict) > severity(body.verdict),
            None => true,
        };
        if replaces_details {
            self.detailed = Some((self.body(step, batch, assessment, floor), Profiles::of(batch)));
        }
        self.steps.push(Step {
            step,
            verdict,
            pattern: assessment
                .faults
                .first()
                .map(|fault| words::finding(fault, batch).pattern),
            level: assessment.noise.map(|noise| noise.level),
            ratio: assessment.ratio,
            metrics: assessment.metrics.clone(),
        });
    }

    fn body(&self, step: Option<u64>, batch: &Batch, assessment: &Assessment, floor: &Floor) -> Body {
        let mut findings = Vec::new();
        for fault in &assessment.faults {
            let mut finding = words::finding(fault, batch);
            finding.first_step = step;
            // A slow rise began before the step at which it fails.
            if let Fault::Louder { is_drift: true, .. } = fault
                && let Some(start) = floor.start
            {
                finding.first_step = self.step_since_above(start.level).or(step);
            }
            findings.push(finding);
        }
        let (mut reasons, mut doubts) = (Vec::new(), Vec::new());
        for doubt in &assessment.doubts {
            let (reason, next_step) = words::doubt(doubt, assessment, batch, self.spelling);
            doubts.push(doubt_sentence(&reason, Some(&next_step)));
            reasons.push(reason);
        }
        let summary = match (findings.first(), reasons.first()) {
            (Some(finding), _) => finding.summary.clone(),
            (_, Some(reason)) => reason.clone(),
            _ => words::pass(assessment),
        };
        let mut notes = Vec::new();
        if !batch.has_mask {
            notes.push(
                "There is no loss mask, so tokens to which the sampler gives a logprob of exactly 0 were left out."
                    .to_owned(),
            );
        }
        Body {
            schema_version: SCHEMA_VERSION,
            verdict: assessment.verdict,
            summary,
            dump: self.dump.clone(),
            layout: batch.layout,
            step,
            metrics: assessment.metrics.clone(),
            findings,
            doubts,
            power: words::power(assessment, floor).filter(|_| assessment.verdict.passes()),
            noise: assessment.noise,
            baseline: floor.baseline,
            worst: worst_tokens(batch, self.vocabulary),
            steps: Vec::new(),
            notes,
        }
    }

    /// The step from which the job has stayed above this level.
    fn step_since_above(&self, level: f32) -> Option<u64> {
        let is_above = |step: &&Step| step.level.is_none_or(|own| own > limits::OTHER_PROMPTS_ROOM * level);
        self.steps.iter().rev().take_while(is_above).last()?.step
    }

    pub fn has_failed(&self) -> bool {
        self.steps.iter().any(|step| step.verdict == Verdict::Diverged)
    }

    pub fn finish(self, leftovers: &Leftovers) -> RolloutReport {
        let (mut body, profiles) = self.detailed.expect("a dump without a step is refused");
        if self.steps.len() > 1 {
            body.summary = format!("{}, {}", which_steps(&body, &self.steps), body.summary);
        }
        if let Some((step, ranks)) = &leftovers.missing_ranks {
            let step = step.map_or("one step".to_owned(), |number| format!("step {number}"));
            let reason = format!(
                "{step} has no dump of {}, which other steps have",
                listed("rank", ranks)
            );
            let next_step = "Wait until every rank has written it, or give only the steps that are whole.";
            body.doubts.push(doubt_sentence(&reason, Some(next_step)));
            if body.verdict.passes() {
                (body.verdict, body.summary, body.power) = (Verdict::Inconclusive, reason, None);
            }
        }
        if let Some(damage) = &leftovers.damage {
            let damage = damage.spelled(self.spelling).replace('\n', " ");
            body.notes.push(format!("One dump could not be judged. {damage}"));
        }
        if let Some(first) = leftovers.passed_over.first() {
            let files = count(leftovers.passed_over.len(), "file");
            body.notes.push(format!(
                "Skipped {files} without both sides' logprobs, such as {}.",
                first.display()
            ));
        }
        body.steps = self.steps;
        RolloutReport::new(body, profiles)
    }
}

/// The start of a job's summary: the steps that have its verdict.
fn which_steps(body: &Body, steps: &[Step]) -> String {
    if body.verdict.passes() {
        return format!("in all {} steps", steps.len());
    }
    let mut numbers = Vec::new();
    let (mut has_begun, mut recovers) = (false, false);
    for step in steps {
        if step.verdict == body.verdict {
            numbers.extend(step.step);
            has_begun = true;
        } else if has_begun {
            recovers = true;
        }
    }
    let of_finding = body.findings.first().and_then(|finding| finding.first_step);
    let Some(first) = of_finding.or(body.step) else {
        return "in the files that have no step number".to_owned();
    };
    if recovers && numbers.first() == Some(&first) {
        format!("in {}", listed("step", &numbers))
    } else {
        format!("from step {first} on")
    }
}
