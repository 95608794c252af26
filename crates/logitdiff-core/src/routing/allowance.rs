//! Gives each position its allowance, by the formula at the head of this stage:
//!
//! ```text
//! allowance² = own flip² + share² × Σ (earlier flip² / its distance)
//! ```
//!
//! A flip's size is its token's error. It counts only if it **stands out**, which is to be over 4 times the median
//! error of its sequence, since a smaller flip is already part of the noise.
//!
//! The echo of an early flip can raise that median, so that the flip does not stand out in the logits. It still does in
//! the output of the block whose router flipped. So the widest variant takes that block's error, if it is larger.
//!
//! For example, a sequence's median error is 0.01, and a token that flipped has 0.03. That does not stand out, so it
//! gets no allowance. One with 0.2 gets 0.2, and the next position gets 0.2 / 3 in the usual variant.

use std::f32::consts::SQRT_2;

use super::echo::Echo;
use super::flips::Flips;
use super::target::Target;
use super::token::Class;
use super::unseen::{Suspects, least_outstanding_error};
use crate::judge::{Point, Sample};
use crate::limits;
use crate::measure::Role;
use crate::selection::Selection;

/// The two variants of the formula.
#[derive(Clone, Copy)]
pub enum Variant<'a> {
    /// What flips usually leave. A run within it can pass.
    Usual,
    /// The most that they can leave, with every flip that may be harmless. Only a run beyond it fails.
    Widest(&'a Suspects),
}

/// The two terms of the formula at one position.
#[derive(Clone, Copy, Default)]
pub struct Allowance {
    pub own_flip: f32,
    pub echo: f32,
    /// The largest error that this token's flip would explain, if it has one that counts.
    pub largest_flip: Option<f32>,
    /// The position of the latest flip that has an echo here.
    pub latest_flip: Option<u32>,
}

/// The formula, for one sample of one run.
#[derive(Clone, Copy)]
pub struct Formula<'a> {
    pub selection: &'a Selection<'a>,
    pub flips: &'a Flips,
    pub role: Role,
    pub target: Target,
    pub variant: Variant<'a>,
}

/// A flip that counts in a variant.
struct Counted {
    layer: Option<usize>,
    size: f32,
}

impl Formula<'_> {
    /// One for each of the sample's points.
    pub fn allowances(&self, sample: &Sample) -> Vec<Allowance> {
        let layer = match self.target {
            Target::Logits => None,
            Target::State(state) => self.selection.setup().states[state].layer,
        };
        let echo_share = match self.variant {
            Variant::Usual => limits::ECHO.doubt,
            Variant::Widest(_) => limits::ECHO.fail,
        };
        let mut allowances = Vec::with_capacity(sample.points.len());
        for points in sample.sequences() {
            let outstanding_from = least_outstanding_error(points);
            let mut echo = Echo::default();
            for point in points {
                let mut allowance = Allowance {
                    echo: echo_share * echo.at(point.position, layer),
                    latest_flip: echo.latest(),
                    ..Allowance::default()
                };
                if let Some(flip) = self.counted_flip(point, outstanding_from) {
                    allowance.own_flip = flip.size;
                    allowance.largest_flip = Some(self.largest_flip(point));
                    echo.add(point.position, flip.layer, flip.size);
                }
                allowances.push(allowance);
            }
        }
        allowances
    }

    fn counted_flip(&self, point: &Point, outstanding_from: f32) -> Option<Counted> {
        let worst_class = match self.variant {
            Variant::Usual => Class::NearTie,
            Variant::Widest(suspects) if suspects.contains(point) => {
                return Some(Counted {
                    layer: None,
                    size: point.rms.error,
                });
            }
            Variant::Widest(_) => Class::Unclear,
        };
        let flip = self.flips.at(self.role, point)?;
        if flip.class > worst_class || !self.target.follows(flip.router) {
            return None;
        }
        let own_error = if point.rms.error > outstanding_from {
            point.rms.error
        } else {
            0.0
        };
        let largest = self.largest_flip(point);
        let size = match (self.variant, self.target) {
            // No flip explains this row, so it gets nothing, and leaves no echo for more of the fault to hide in.
            (_, Target::Logits) if own_error > largest => 0.0,
            (Variant::Usual, _) => own_error.min(largest),
            (Variant::Widest(_), _) => own_error.max(flip.block_error * point.scale).min(largest),
        };
        Some(Counted {
            layer: flip.layer,
            size,
        })
    }

    fn largest_flip(&self, point: &Point) -> f32 {
        // Two independent rows lie √2 standard deviations apart, and no choice of experts does more.
        let share_of_scale = match self.variant {
            Variant::Usual => self.flips.largest_flip(self.role).min(SQRT_2),
            Variant::Widest(_) => SQRT_2,
        };
        share_of_scale * point.scale
    }
}
