//! Where two generations stop being the same tokens, in words.

use super::body::PartingReport;
use crate::verdict::{JudgedParting, PartingKind};
use crate::wording::number;

pub fn parting(judged: &JudgedParting) -> PartingReport {
    let parting = judged.parting;
    let start = format!("The generations part at token {}", parting.index);
    let sizes = format!(
        "the runs differ by {} on how far one of the two tokens leads the other, and noise explains up to {}",
        number(judged.gap.unwrap_or_default()),
        number(judged.widest_tie)
    );
    let description = match judged.kind {
        PartingKind::DifferentInputs => format!("The inputs differ: {}.", parting.describe()),
        PartingKind::Sampled => format!("{start}, where one run did not take its likeliest token."),
        PartingKind::NearTie => format!("{start} on a near tie: {sizes}."),
        PartingKind::Disagreement => format!("{start} on a real disagreement: {sizes}."),
        PartingKind::Unjudged => {
            format!("{start}. Only top logprobs can tell whether that is sampling or a real disagreement.")
        }
    };
    PartingReport {
        sequence: judged.sequence,
        position: parting.index,
        tokens: [parting.reference_token, parting.other_token],
        kind: judged.kind,
        gap: judged.gap,
        description,
    }
}
