//! Layers and routing in words.

use super::body::{FlipReport, LayersReport, RoutingReport};
use crate::align::StateKind;
use crate::measure::Setup;
use crate::routing::{JudgedFlip, JudgedRouting};
use crate::verdict::{Divergence, LayerResult, Layers};
use crate::wording::{LISTED_ITEMS, count, listed, number, percent, times};

const LISTED_POSITIONS: usize = 32;
const LISTED_FLIPS: usize = 5;

pub fn layers(layers: &Layers) -> LayersReport {
    let states = layers.results.clone();
    match &layers.divergence {
        Some(divergence) => LayersReport {
            summary: first_divergence(divergence),
            first_divergent: divergence.state.layer,
            first_divergent_state: Some(divergence.state.stored.clone()),
            positions: divergence.positions.iter().take(LISTED_POSITIONS).copied().collect(),
            states,
        },
        None => LayersReport {
            summary: build_up(&states),
            states,
            ..LayersReport::default()
        },
    }
}

fn first_divergence(
    Divergence {
        state,
        positions,
        ratio,
        is_mostly_loud,
    }: &Divergence,
) -> String {
    let extent = match positions.first() {
        _ if *is_mostly_loud => "at most positions".to_owned(),
        Some(first) if positions.len() > LISTED_ITEMS => format!("at {} positions, from {first} on", positions.len()),
        Some(_) => format!("at {}", listed("position", positions)),
        None => "overall".to_owned(),
    };
    let part = match state.kind {
        StateKind::Attention => ", in its attention",
        StateKind::Router => ", at its router's input or in the router",
        StateKind::Gates => ", in the weights that it gives its experts",
        StateKind::Mlp => ", in its MLP or its experts",
        StateKind::Block | StateKind::Named | StateKind::Output => "",
    };
    format!(
        "The error first rises above the noise in {}{part}. There it is {} the noise {extent}.",
        state.place(),
        times(*ratio)
    )
}

/// Where no layer is wrong, how rounding adds up from the first block to the last.
fn build_up(results: &[LayerResult]) -> String {
    let mut blocks = Vec::new();
    for result in results {
        if let Some(layer) = result.layer
            && result.name == format!("layers.{layer}")
        {
            blocks.push((layer, number(result.error)));
        }
    }
    let mut summary = "Every layer's error is within the noise.".to_owned();
    if let [(first, first_error), .., (last, last_error)] = &blocks[..] {
        summary += &format!(
            " The relative error builds up from {first_error} in layer {first} to {last_error} in layer {last}."
        );
    }
    summary
}

pub fn routing(routing: &JudgedRouting, setup: &Setup) -> RoutingReport {
    RoutingReport {
        summary: routing_summary(routing, setup),
        faulty: routing.faulty,
        tokens: routing.tokens,
        flipped_tokens: routing.flipped.len(),
        flips: routing.flips,
        wide_flips: routing.wide_flips,
        baseline_flipped_tokens: routing.baseline_flipped_tokens,
        error_share: routing.error_share,
        loudest: routing
            .flipped
            .iter()
            .take(LISTED_FLIPS)
            .map(|judged| flip(judged, setup))
            .collect(),
    }
}

fn routing_summary(routing: &JudgedRouting, setup: &Setup) -> String {
    if let Some(miscount) = routing.miscount {
        let (layer, experts) = (layer_of(setup, miscount.state), count(miscount.used.into(), "expert"));
        return format!(
            "Layer {layer} uses {experts} for a token where the reference uses {}.",
            miscount.wanted
        );
    }
    if routing.flipped.is_empty() {
        return "Every token went to the same experts.".to_owned();
    }
    let margins = match routing.wide_flips {
        0 if routing.faulty => "far more than noise sends there".to_owned(),
        0 => "all at near ties".to_owned(),
        wide => format!("{wide} of them by a wide margin"),
    };
    let (flipped, tokens, share) = (routing.flipped.len(), routing.tokens, percent(routing.error_share));
    format!("{flipped} of {tokens} tokens went to other experts, {margins}, and hold {share} of the squared error.")
}

fn flip(judged: &JudgedFlip, setup: &Setup) -> FlipReport {
    let &JudgedFlip {
        sequence,
        position,
        flip,
        is_near_tie,
        ..
    } = judged;
    let layer = layer_of(setup, flip.state);
    let choice = format!(
        "layer {layer} chose expert {} over {} by {}",
        flip.taken,
        flip.dropped,
        number(flip.margin)
    );
    let meaning = if is_near_tie { "noise" } else { "too wide for noise" };
    FlipReport {
        sequence,
        position,
        layer,
        chosen: flip.taken,
        instead_of: flip.dropped,
        margin: flip.margin,
        near_tie: is_near_tie,
        description: format!(
            "Position {position} of sequence {sequence} differs because {choice}, which is {meaning}."
        ),
    }
}

fn layer_of(setup: &Setup, state: u16) -> usize {
    setup.states[usize::from(state)].layer.unwrap_or_default()
}
