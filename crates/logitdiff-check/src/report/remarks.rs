//! What a pass does not cover, and the other notes under the verdict.

use logitdiff_core::Verdict;
use logitdiff_core::internal::wording::{number, percent};

use super::occasion::Occasion;
use crate::search::Examiner;
use crate::trials::Stop;

pub fn remarks(examiner: &Examiner, occasion: &Occasion, verdict: Verdict) -> Vec<String> {
    let mut notes = examiner.bench.guest.server.take_notes();
    if verdict.passes() {
        notes.extend(on_noise(examiner));
        notes.extend(on_gaps(examiner, occasion));
    }
    if !occasion.failed_audit_checks.is_empty() {
        let checks = Vec::from_iter(occasion.failed_audit_checks.iter().copied()).join(", ");
        notes.push(format!(
            "The text in its replies has faults, which do not change the verdict: {checks}. `logitdiff audit` lists them."
        ));
    }
    notes
}

fn on_noise(examiner: &Examiner) -> Vec<String> {
    let (noise, mut notes) = (&examiner.noise, Vec::new());
    let limit = format!(
        "A fault that moves a row by under {} nats may pass.",
        number(noise.limit())
    );
    match noise.level() {
        Some(level) => notes.push(format!(
            "Without a trigger, decoding and a prefill differ by {}. {limit}",
            number(level)
        )),
        None if examiner.seen.values().any(|seen| seen.rows > 0) => notes.push(limit),
        None => {}
    }
    if noise.loud_control_rows() > 0 {
        notes.push(format!(
            "Of the rows without a trigger, {} stand out, by up to {} nats and at no fixed place. A mixture of experts \
             does that at near ties. In a dense model it may be a fault.",
            percent(noise.loud_share()),
            number(noise.loudest_control_row()),
        ));
    }
    if let Some((kind, size)) = examiner
        .lone_spike
        .filter(|&(_, size)| size > noise.loudest_control_row())
    {
        notes.push(format!(
            "A row in {kind} was off by {} nats, which did not repeat. A larger --budget may show a rare fault.",
            number(size)
        ));
    }
    notes
}

fn on_gaps(examiner: &Examiner, occasion: &Occasion) -> Vec<String> {
    let mut notes = Vec::new();
    if occasion.reference.is_none() && occasion.replayed.is_none() {
        notes.push(
            "No self-check sees a mistake that every path shares, such as wrong weights, a wrong RoPE base or a wrong \
             template. --reference hf:MODEL compares with the model itself."
                .to_owned(),
        );
    }
    for (kind, seen) in examiner.seen.iter().filter(|(_, seen)| seen.rows > 0) {
        notes.extend(
            seen.refusal
                .iter()
                .map(|own| format!("In some of {kind}, the server {}.", own.describe())),
        );
    }
    let has_skipped = examiner.seen.values().any(|seen| seen.skipped > 0);
    if has_skipped || matches!(examiner.bench.guest.stop, Some(Stop::OutOfTime)) {
        notes
            .push("The budget did not allow every scenario. A larger --budget tries more, and longer ones.".to_owned());
    }
    notes
}
