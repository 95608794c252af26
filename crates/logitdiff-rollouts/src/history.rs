//! What a job's earlier steps say of its noise. It keeps a few numbers of each.

use super::assess::{Assessment, Floor, Noise};
use crate::limits;
use logitdiff_core::Precision;
use logitdiff_core::Verdict;

pub struct History {
    precision: Precision,
    /// The baselines that the user gave. They take the place of earlier steps.
    given: Vec<Noise>,
    is_unsound: bool,
    steps: Vec<Noise>,
}

impl History {
    pub fn new(precision: Precision) -> Self {
        Self {
            precision,
            given: Vec::new(),
            is_unsound: false,
            steps: Vec::new(),
        }
    }

    /// A bit-identical baseline is sound, but has no noise to give.
    pub fn add_baseline(&mut self, verdict: Verdict, noise: Option<Noise>) {
        match (verdict, noise) {
            (Verdict::Identical, _) => {}
            (Verdict::Diverged, _) | (_, None) => self.is_unsound = true,
            (_, Some(noise)) => self.given.push(noise),
        }
    }

    pub fn add_step(&mut self, step: &Assessment) {
        self.steps
            .extend(step.noise.filter(|_| step.verdict != Verdict::Diverged));
    }

    /// For a baseline itself.
    pub fn bare_floor(&self) -> Floor {
        Floor {
            precision: self.precision,
            baseline: None,
            start: None,
            is_unsound: false,
        }
    }

    pub fn floor(&self) -> Floor {
        let floor = Floor {
            is_unsound: self.is_unsound,
            ..self.bare_floor()
        };
        if !self.given.is_empty() {
            return Floor {
                baseline: Noise::pooled(&self.given),
                ..floor
            };
        }
        let recent = &self.steps[self.steps.len().saturating_sub(limits::RECENT_STEPS)..];
        let start = self.steps.get(..limits::FIRST_STEPS).and_then(Noise::pooled);
        Floor {
            baseline: Noise::pooled(recent),
            start,
            ..floor
        }
    }
}
