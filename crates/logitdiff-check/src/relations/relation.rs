//! What every relation has.

use fastrand::Rng;

use super::seen::Seen;
use crate::scenario::{Kind, Scenario};
use crate::trials::Facts;

pub struct Relation {
    pub kind: Kind,
    /// Its share of the time, against the others'.
    pub weight: f64,
    /// The scenarios of one round, the most telling first. Round 0 is small, so that a slow server gets through it.
    /// Later rounds go further, and vary. Those that the server's limits forbid are left out by the caller.
    pub scenarios: fn(round: usize, &Facts, &mut Rng) -> Vec<Scenario>,
    pub coverage: fn(&Seen, &Facts) -> Coverage,
}

pub enum Coverage {
    /// With how it is known that the path was taken.
    Exercised(String),
    /// With the reason.
    NotExercised(String),
}

impl Coverage {
    /// `flag` is the server's, and may be empty.
    pub fn needs(reason: impl Into<String>, flag: &str) -> Self {
        let reason = reason.into();
        Self::NotExercised(if flag.is_empty() {
            reason
        } else {
            format!("{reason}; see {flag}")
        })
    }
}
