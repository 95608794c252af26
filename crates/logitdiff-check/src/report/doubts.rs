//! Why a check without a fault cannot pass.

use logitdiff_core::internal::wording::number;

use super::occasion::Occasion;
use super::{draws, rows};
use crate::limits::BROKEN_ROW;
use crate::search::{Doubt, Examiner};
use crate::trials::Stop;

/// A clause, and a sentence with the next step.
pub type Reason = (String, String);

pub fn reasons_for_doubt(examiner: &Examiner, occasion: &Occasion) -> Vec<Reason> {
    let reason = |clause: String, next_step: &str| (clause, next_step.to_owned());
    let (noise, mut reasons) = (&examiner.noise, Vec::new());
    match &examiner.bench.guest.stop {
        Some(Stop::Lost { error, .. }) => {
            reasons.push(reason(
                format!("the server stopped answering: {}", error.cause()),
                "Check its log.",
            ));
        }
        Some(Stop::Interrupted) => {
            reasons.push(reason(
                "the check was interrupted".to_owned(),
                "It reports what it had by then.",
            ));
        }
        Some(Stop::OutOfTime) | None => {}
    }
    for (kind, doubt) in &examiner.doubts {
        let more_time = format!("Give it more time, with --budget and --seed {}.", occasion.seed);
        reasons.push(match doubt {
            Doubt::AfterAFault => continue,
            Doubt::Fails(words) => reason(format!("in {kind}, the server twice {words}"), "Check its log."),
            Doubt::Rows(inquiry) => (
                format!("a difference in {kind} was neither confirmed nor cleared"),
                format!("{} {more_time}", rows::evidence(inquiry, inquiry, noise)),
            ),
            Doubt::Unexplained(size) if *size >= BROKEN_ROW => (
                format!("a row in {kind} was not finite, which did not repeat"),
                more_time,
            ),
            Doubt::Unexplained(size) => (
                format!(
                    "a row in {kind} was off by {} nats, which did not repeat",
                    number(*size)
                ),
                format!("Nearly all rows before it were identical, so it may be a rare fault. {more_time}"),
            ),
            Doubt::Draws(fault) => (
                format!("it was neither confirmed nor cleared that {}", draws::summary(fault)),
                format!("{} {more_time}", draws::evidence(fault)),
            ),
        });
    }
    if noise.is_too_high() && examiner.faults.is_empty() {
        let clause = format!(
            "a quarter of the decoded rows differ from a prefill by {} nats or more, which {} does not explain",
            number(noise.upper_quartile()),
            noise.precision()
        );
        reasons.push(reason(
            clause,
            "If the weights, activations or cache are coarser, give --precision. Otherwise it is a fault.",
        ));
    }
    let has_rows = examiner.seen.values().any(|seen| seen.rows > 0);
    if let Some(words) = &occasion.unusable {
        reasons.push(reason(
            format!("the server {words}"),
            "It must give the top logprobs of what it generates.",
        ));
    } else if let Some((_, false)) = occasion.replayed.filter(|_| examiner.faults.is_empty()) {
        reasons.push(reason(
            "not all of the replay's trials were answered".to_owned(),
            "Give a larger --budget, and check the server's log.",
        ));
    } else if !has_rows && occasion.replayed.is_none() {
        reasons.push(reason(
            "no rows could be compared".to_owned(),
            "Give a larger --budget, and see the table for refusals.",
        ));
    }
    reasons
}
