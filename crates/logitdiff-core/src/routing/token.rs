//! What is known of one token: its errors as they were measured, and its flip once that is classified.

use crate::judge::Point;
use crate::measure::{Role, Routing};
use crate::selection::Selection;

/// A token's first flip. Its later ones follow from that, so they are not classified.
#[derive(Debug, Clone, Copy)]
pub struct TokenFlip {
    pub change: Change,
    pub class: Class,
    /// The router's index among the paired states, and its layer.
    pub router: usize,
    pub layer: Option<usize>,
    /// The token's relative error after the router's block. It is 0 unless that stands out from its sequence.
    pub block_error: f32,
    /// Whether an earlier flip had made this router far noisier than usual here.
    pub is_set_off: bool,
}

/// What the router did otherwise than the reference's.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Change {
    /// It chose other experts.
    Experts,
    /// It chose the same experts, and their gates jumped although its logits hardly moved. PhiMoE halves a gate as soon
    /// as another expert comes within 2% of its logit, so rounding tips that just as it tips a choice.
    Gates,
}

/// From harmless to faulty.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Class {
    /// Noise explains it.
    NearTie,
    /// Noise may explain it. It keeps a run from failing, but does not help it to pass.
    Unclear,
    /// Its own margin is narrow or unknown, but the run has far more such flips than noise gives.
    TooFrequent,
    /// The reference preferred its own choice by more than noise can tip.
    Wide,
}

/// None where the run holds no router for this token.
pub fn routing_at(selection: &Selection, point: &Point, role: Role) -> Option<Routing> {
    *selection.position(point).states.as_ref()?.routing.get(role)
}

/// The error of the state with this index, where it is a number.
pub fn state_error(selection: &Selection, point: &Point, role: Role, state: usize) -> Option<f32> {
    let errors = selection.position(point).states.as_ref()?.errors.get(state)?;
    let error = errors.get(role).to_f32();
    error.is_finite().then_some(error)
}
