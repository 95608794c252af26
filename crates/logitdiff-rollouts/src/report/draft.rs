//! A report as it grows, step by step. It holds the details of one step only, so its size hardly grows with the job's.

use std::path::PathBuf;

use super::body::{Body, SCHEMA_VERSION, Step};
use super::forms::RolloutReport;
use super::page::Profiles;
use super::words;
use super::worst::worst_tokens;
use crate::assess::{Assessment, Fault, Floor};
use crate::batch::Batch;
use crate::limits;
use logitdiff_core::Verdict;
use logitdiff_core::internal::wording::{capitalised, count, listed};

pub struct Draft<'a> {
    dump: String,
    vocabulary: Option<&'a [Vec<u8>]>,
    steps: Vec<Step>,
    /// Of the step that says most so far.
    told: Option<(Body, Profiles)>,
}

/// A failure says more than a doubt, and a doubt more than a pass.
fn weight(verdict: Verdict) -> u8 {
    match verdict {
        Verdict::Identical => 0,
        Verdict::Noise => 1,
        Verdict::Inconclusive => 2,
        Verdict::Diverged => 3,
    }
}

impl<'a> Draft<'a> {
    pub fn new(dump: String, vocabulary: Option<&'a [Vec<u8>]>) -> Self {
        Self {
            dump,
            vocabulary,
            steps: Vec::new(),
            told: None,
        }
    }

    pub fn add(&mut self, step: Option<u64>, batch: &Batch, assessment: &Assessment, floor: &Floor) {
        let verdict = assessment.verdict;
        let says_more = |told: Verdict| weight(verdict) > weight(told) || (verdict == told && verdict.passes());
        if self.told.as_ref().is_none_or(|(told, _)| says_more(told.verdict)) {
            self.told = Some((self.body(step, batch, assessment, floor), Profiles::of(batch)));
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
        let mut findings: Vec<_> = assessment
            .faults
            .iter()
            .map(|fault| words::finding(fault, batch))
            .collect();
        for (finding, fault) in findings.iter_mut().zip(&assessment.faults) {
            let is_drift = matches!(fault, Fault::Louder { is_drift: true, .. });
            finding.first_step = floor
                .start
                .filter(|_| is_drift)
                .and_then(|start| self.left(start.level))
                .or(step);
        }
        let doubts: Vec<_> = assessment
            .doubts
            .iter()
            .map(|doubt| words::doubt(doubt, assessment, batch))
            .collect();
        let summary = match (findings.first(), doubts.first()) {
            (Some(finding), _) => finding.summary.clone(),
            (_, Some((reason, _))) => reason.clone(),
            _ => words::pass(assessment),
        };
        let mut notes = Vec::new();
        if !batch.has_mask {
            notes.push("There is no mask, so tokens whose sampler's logprob is exactly 0 were left out.".to_owned());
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
            doubts: doubts
                .iter()
                .map(|(reason, next_step)| format!("{}. {next_step}", capitalised(reason)))
                .collect(),
            power: words::power(assessment, floor).filter(|_| assessment.verdict.passes()),
            noise: assessment.noise,
            baseline: floor.baseline,
            worst: worst_tokens(batch, self.vocabulary),
            steps: Vec::new(),
            notes,
        }
    }

    /// The step from which the job has stayed above this level.
    fn left(&self, level: f32) -> Option<u64> {
        let is_above = |step: &&Step| step.level.is_none_or(|own| own > limits::OTHER_PROMPTS_ROOM * level);
        self.steps.iter().rev().take_while(is_above).last()?.step
    }

    pub fn finish(self, passed_over: &[PathBuf]) -> RolloutReport {
        let (mut body, profiles) = self.told.expect("a dump without a step is refused");
        if self.steps.len() > 1 {
            body.summary = format!("{}, {}", which_steps(&body, &self.steps), body.summary);
        }
        if let Some(first) = passed_over.first() {
            let files = count(passed_over.len(), "file");
            body.notes.push(format!(
                "Passed over {files} without both sides' logprobs, such as {}.",
                first.display()
            ));
        }
        body.steps = self.steps;
        RolloutReport::new(body, profiles)
    }
}

fn which_steps(body: &Body, steps: &[Step]) -> String {
    let is_alike = |step: &&Step| step.verdict == body.verdict;
    let alike: Vec<u64> = steps.iter().filter(is_alike).filter_map(|step| step.step).collect();
    let first = body
        .findings
        .first()
        .and_then(|finding| finding.first_step)
        .or(body.step);
    let stays = steps
        .iter()
        .skip_while(|step| !is_alike(step))
        .all(|step| is_alike(&step));
    match first {
        _ if body.verdict.passes() => format!("in all {} steps", steps.len()),
        None => "in the files without a step's number".to_owned(),
        Some(first) if stays || alike.first() != Some(&first) => format!("from step {first} on"),
        Some(_) => format!("in {}", listed("step", &alike)),
    }
}
