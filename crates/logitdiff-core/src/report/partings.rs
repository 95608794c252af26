//! Where two generations stop being the same tokens, in words.

use super::body::PartingReport;
use crate::verdict::{JudgedParting, PartingKind};
use crate::wording::number;

pub fn parting(judged: &JudgedParting) -> PartingReport {
    let parting = judged.parting;
    let start = format!("The generations part at token {}", parting.index);
    let sizes = format!(
        "the runs differ by {}{} on how far one of the two tokens leads the other, and noise explains up to {}",
        if judged.is_lower_bound { "at least " } else { "" },
        number(judged.gap.unwrap_or_default()),
        number(judged.widest_tie)
    );
    let description = match judged.kind {
        PartingKind::DifferentInputs => format!("The inputs differ: {}.", parting.describe()),
        PartingKind::Sampled => format!("{start}, where one run did not take its likeliest token."),
        PartingKind::NearTie => format!("{start} on a near tie: {sizes}."),
        PartingKind::Disagreement if judged.is_lower_bound => {
            format!("{start} on a real disagreement: neither run lists the other's token among its likeliest.")
        }
        PartingKind::Disagreement => format!("{start} on a real disagreement: {sizes}."),
        PartingKind::Unjudged if judged.candidate_lead.is_some() && judged.gap.is_some() => {
            format!("{start}, and not clearly on a tie: {sizes}.")
        }
        PartingKind::Unjudged => {
            format!("{start}. Only top logprobs from before sampling can tell a tie from a real disagreement.")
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
