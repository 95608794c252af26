//! The tokens on which the sides differ most, in their context.

use super::body::WorstToken;
use crate::assess::Spot;
use crate::batch::Batch;
use logitdiff_files::printing::token_text;

const LISTED: usize = 10;
const CONTEXT_TOKENS: usize = 8;

pub fn worst_tokens(batch: &Batch, vocabulary: Option<&[Vec<u8>]>) -> Vec<WorstToken> {
    // The largest differences so far, in falling order, and the one that a token must exceed to join them.
    let mut worst: Vec<(f32, Spot)> = Vec::new();
    let mut threshold = 0.0;
    for (response, own) in batch.responses.iter().enumerate() {
        for (token, logprobs) in own.logprobs().enumerate() {
            let difference = logprobs.difference();
            let size = if difference.is_nan() {
                f32::INFINITY
            } else {
                difference.abs()
            };
            if size > threshold {
                let rank = worst.partition_point(|&(other, _)| other >= size);
                worst.insert(rank, (size, Spot { response, token }));
                worst.truncate(LISTED);
                if let Some(&(smallest, _)) = worst.get(LISTED - 1) {
                    threshold = smallest;
                }
            }
        }
    }
    let mut tokens = Vec::new();
    for (_, spot) in worst {
        tokens.push(describe(batch, spot, vocabulary));
    }
    tokens
}

fn describe(batch: &Batch, spot: Spot, vocabulary: Option<&[Vec<u8>]>) -> WorstToken {
    let response = &batch.responses[spot.response];
    let token = response.tokens[spot.token];
    let index = response.first_id + token.position as usize;
    // What lies before the prompt is padding.
    let start = response.first_id.saturating_sub(response.prompt_length as usize);
    let spelled = |ids: Option<&[u32]>| spell(ids.unwrap_or_default(), vocabulary);
    WorstToken {
        sequence: response.number,
        position: token.position,
        rank: response.rank,
        trainer: if_finite(token.logprobs.rescorer),
        sampler: if_finite(token.logprobs.sampler),
        id: response.ids.get(index).copied(),
        token: spelled(response.ids.get(index..=index)),
        context: spelled(response.ids.get(index.saturating_sub(CONTEXT_TOKENS).max(start)..index)),
    }
}

fn if_finite(value: f32) -> Option<f32> {
    value.is_finite().then_some(value)
}

/// As text where the vocabulary has every id, and otherwise as the ids.
fn spell(ids: &[u32], vocabulary: Option<&[Vec<u8>]>) -> String {
    let pieces: Option<Vec<&[u8]>> = ids
        .iter()
        .map(|&id| Some(vocabulary?.get(id as usize)?.as_slice()))
        .collect();
    match pieces {
        Some(pieces) => token_text(&pieces.concat()),
        None => ids.iter().map(u32::to_string).collect::<Vec<_>>().join(" "),
    }
}
