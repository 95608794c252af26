//! Did a server generate what it was asked for? logitdiff always asks for the likeliest tokens, and names the server in
//! the run. Any other run may be a sample, of any length.

use super::doubts::Doubt;
use super::partings::JudgedParting;
use crate::floor::Floor;
use crate::run::GREEDY_TOKENS;
use crate::selection::Selection;
use crate::{limits, stats};

/// A token that the server's own logprobs put behind its best. Both come from the same logits, so they may disagree by
/// rounding at most, for which the noise stands.
pub fn other_token(selection: &Selection, floor: &Floor, partings: &[JudgedParting]) -> Option<Doubt> {
    let provenance = &selection.setup().candidate.provenance;
    if !provenance.contains_key("server") {
        return None;
    }
    let mut lags = Vec::new();
    for parting in partings {
        if let Some(lead) = parting.candidate_lead {
            lags.push((parting.sequence, -lead));
        }
    }
    // Without this key, the server may have scored tokens that another run chose.
    if provenance.contains_key(GREEDY_TOKENS) {
        for point in floor.sample.points.iter().filter(|point| point.is_generated) {
            let row = &selection.position(point).candidate;
            if let (Some(best), Some(actual)) = (row.top().first(), row.actual) {
                lags.push((selection.sequence_number(point.sequence), best.value - actual));
            }
        }
    }
    let noise = stats::median(floor.sample.points.iter().map(|point| point.rms.noise))?;
    let (sequence, behind) = lags.into_iter().find(|&(_, behind)| behind > noise)?;
    Some(Doubt::NotGreedy { sequence, behind })
}

/// One generation may end early because the model is done, but hardly all of them.
pub fn cut_short(selection: &Selection) -> Option<Doubt> {
    let asked: usize = selection
        .setup()
        .candidate
        .provenance
        .get(GREEDY_TOKENS)?
        .parse()
        .ok()?;
    let mut longest = 0;
    for sequence in &selection.measurements.sequences {
        // What follows a parting is not compared, so its length is not known.
        if sequence.parting.is_some() {
            return None;
        }
        longest = longest.max(sequence.positions.len());
    }
    let is_short = (longest as f32) < limits::LEAST_GENERATED * asked as f32;
    (is_short && selection.options.token_size.is_none()).then_some(Doubt::CutShort { longest, asked })
}
