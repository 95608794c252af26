//! Assembles the report from its parts.

use super::body::{Body, Input, Opinion, SCHEMA_VERSION};
use super::checkpoint::CheckpointReport;
use super::diagnosis::Diagnosis;
use super::trace::Trace;
use super::{doubts, findings, layers, metrics, notes, partings, rules, summary};
use crate::explain::Explanation;
use crate::measure::{Measurements, RunInfo};
use crate::selection::Selection;
use crate::verdict::{Decision, Doubt, LayerMap, Verdict};
use crate::wording::IGNORED;
use logitdiff_files::Spelling;

/// All that a renderer may show.
#[derive(Clone)]
pub struct Contents {
    pub body: Body,
    pub trace: Trace,
    pub layer_map: Option<LayerMap>,
    /// Why the figures leave out part of the reference.
    pub input_fault: Option<String>,
    /// How sentences name options.
    pub spelling: Spelling,
    /// Whether the candidate stays within the floor, whatever doubts there are about the baseline.
    pub is_within_floor: bool,
    /// The same comparison with a diagnosis's mistakes replayed.
    pub replayed: Option<Trace>,
}

/// A report that still lacks its trace, which takes over the measurements that `Selection` only borrows.
pub struct Draft {
    body: Body,
    input_fault: Option<String>,
    decision: Decision,
    spelling: Spelling,
}

pub fn build(selection: &Selection, decision: Decision, explanation: &Explanation) -> Draft {
    let (setup, opinion) = (selection.setup(), &decision.opinion);
    let spelling = selection.options.spelling;
    let metrics = metrics::metrics(selection);
    let findings = findings::findings(explanation, opinion);
    let mut doubts = Vec::new();
    for doubt in &opinion.doubts {
        doubts.push(doubts::say(doubt, setup, &opinion.floor, spelling));
    }
    let mut rules = Vec::new();
    for outcome in decision.rules.iter().chain(&opinion.accepted_loss) {
        rules.push(rules::result(outcome, spelling));
    }
    let first_doubt = doubts.first().map(|doubt| doubt.reason.as_str());
    let opinion_summary = summary::of_opinion(opinion, findings.first(), first_doubt, metrics.positions, spelling);
    let body = Body {
        schema_version: SCHEMA_VERSION,
        verdict: decision.verdict,
        summary: summary::of_rules(&decision, first_doubt, spelling).unwrap_or(opinion_summary.clone()),
        opinion: Opinion {
            verdict: opinion.verdict,
            summary: opinion_summary,
            ratio: opinion.judgement.rms().ratio,
            limit: opinion.judgement.rms().limit,
            doubts: doubts::sentences(&doubts, findings.is_empty()),
        },
        reference: input(&setup.reference),
        candidate: input(&setup.candidate),
        baselines: setup.baselines.iter().map(input).collect(),
        basis: setup.basis,
        floor: metrics::floor(selection, &opinion.floor),
        findings,
        rules,
        suggested_limits: decision
            .fitting_limits
            .as_ref()
            .map(|limits| rules::suggest(limits, metrics.positions)),
        power: decision.power.map(|power| rules::power(&power, &metrics)),
        metrics,
        skipped: metrics::skipped(selection),
        partings: opinion.partings.iter().map(partings::parting).collect(),
        layers: opinion.layers.as_ref().map(layers::layers),
        routing: opinion.routing.as_ref().map(|routing| layers::routing(routing, setup)),
        diagnosis: None,
        checkpoint: None,
        worst: Vec::new(),
        notes: notes::notes(selection, &opinion.floor, &explanation.hints),
    };
    let about_inputs = opinion.doubts.iter().position(Doubt::is_about_inputs);
    Draft {
        body,
        input_fault: about_inputs.map(|index| doubts[index].reason.clone()),
        decision,
        spelling,
    }
}

impl Draft {
    /// `vocabulary` gives the bytes of each token id.
    pub fn with_trace(mut self, measurements: Measurements, vocabulary: Option<&[Vec<u8>]>) -> Contents {
        let opinion = self.decision.opinion;
        let is_within_floor = opinion.verdict != Verdict::Diverged
            && opinion.doubts.iter().all(|doubt| matches!(doubt, Doubt::Baseline(_)));
        let has_scores = measurements.setup.side_with_only_ranks().is_none();
        let trace = Trace::new(measurements, &opinion.floor.sample, vocabulary);
        if has_scores {
            self.body.worst = trace.worst();
        }
        Contents {
            body: self.body,
            trace,
            layer_map: opinion.layers.map(|layers| layers.map),
            input_fault: self.input_fault,
            spelling: self.spelling,
            is_within_floor,
            replayed: None,
        }
    }
}

impl Contents {
    /// The worse of the checkpoint and the engine gives the verdict, and the checkpoint does where both are as bad.
    pub fn add_checkpoint(&mut self, checkpoint: CheckpointReport) {
        let body = &mut self.body;
        if !checkpoint.verdict.passes()
            && (checkpoint.verdict == Verdict::Diverged || body.verdict != Verdict::Diverged)
        {
            body.verdict = checkpoint.verdict;
            body.summary = format!("in the checkpoint, {}", checkpoint.summary);
            self.input_fault = Some(body.summary.clone());
        }
        body.checkpoint = Some(checkpoint);
    }

    /// `replayed` is the comparison with the diagnosis's mistakes in the reference.
    pub fn add_diagnosis(&mut self, mut diagnosis: Diagnosis, replayed: Option<Self>) {
        diagnosis.ratio = replayed.as_ref().map(|replayed| replayed.body.opinion.ratio);
        let body = &mut self.body;
        if diagnosis.pairing.is_some() {
            // Pairing by values has overtaken what the comparison says of the tensors that it could not pair by name.
            body.notes.retain(|note| !note.starts_with(IGNORED));
        }
        // A mistake that reproduces the run, or an op that is shown to be wrong, settles any doubt about its error.
        if let Some(summary) = diagnosis.summary() {
            body.verdict = Verdict::Diverged;
            body.summary = summary;
        } else if body.verdict.passes() && diagnosis.pairing.as_ref().is_some_and(|own| own.doubt.is_some()) {
            body.verdict = Verdict::Inconclusive;
            body.summary = "the logits are within the noise, but the activations are in doubt".to_owned();
        }
        body.notes.splice(..0, diagnosis.notes(self.spelling));
        body.diagnosis = Some(diagnosis);
        self.replayed = replayed.map(|replayed| replayed.trace);
    }
}

fn input(run: &RunInfo) -> Input {
    Input {
        name: run.name.clone(),
        holds: run.basis,
        provenance: run.provenance.clone(),
    }
}
