//! The tokens on which the sides differ most, in their context.

use super::body::WorstToken;
use crate::assess::Spot;
use crate::batch::Batch;
use logitdiff_files::printing::token_text;

const LISTED: usize = 10;
const CONTEXT_TOKENS: usize = 8;

pub fn worst_tokens(batch: &Batch, vocabulary: Option<&[Vec<u8>]>) -> Vec<WorstToken> {
    let mut worst: Vec<(f32, Spot)> = Vec::new();
    let mut least = 0.0;
    for (response, own) in batch.responses.iter().enumerate() {
        for (token, logprobs) in own.logprobs().enumerate() {
            let size = Some(logprobs.difference().abs())
                .filter(|size| !size.is_nan())
                .unwrap_or(f32::INFINITY);
            if size > least {
                worst.insert(
                    worst.partition_point(|&(other, _)| other >= size),
                    (size, Spot { response, token }),
                );
                worst.truncate(LISTED);
                least = worst.get(LISTED - 1).map_or(0.0, |&(size, _)| size);
            }
        }
    }
    worst
        .into_iter()
        .map(|(_, spot)| describe(batch, spot, vocabulary))
        .collect()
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
        trainer: Some(token.logprobs.scorer).filter(|value| value.is_finite()),
        sampler: Some(token.logprobs.sampler).filter(|value| value.is_finite()),
        id: response.ids.get(index).copied(),
        token: spelled(response.ids.get(index..=index)),
        context: spelled(response.ids.get(index.saturating_sub(CONTEXT_TOKENS).max(start)..index)),
    }
}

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
