use serde::{Deserialize, Serialize};

use super::{Run, Scores};
use crate::Result;

/// How much of each row is known, from the least to the most.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Basis {
    /// One logprob.
    ActualToken,
    /// The logprobs of the likeliest tokens.
    TopK,
    /// A golden's summary of the whole vocabulary.
    Sketch,
    /// Every value.
    Dense,
}

/// With fewer entries than this, a row's error about its mean says too little.
const FEWEST_TOP_ENTRIES: usize = 3;

impl Run {
    /// What most of the run's rows hold.
    pub(crate) fn basis(&self) -> Result<Basis> {
        const SAMPLES: usize = 16;
        let (mut basis, mut with_top, mut without) = (Basis::Dense, 0, 0);
        for sequence in &self.sequences {
            match &sequence.scores {
                Scores::Dense(_) => {}
                Scores::Sketched { .. } => basis = basis.min(Basis::Sketch),
                Scores::Partial(rows) => {
                    basis = basis.min(Basis::TopK);
                    for row in (0..rows.rows()).step_by(rows.rows().div_ceil(SAMPLES).max(1)) {
                        let row = rows.read(row)?;
                        with_top += usize::from(row.top.len() >= FEWEST_TOP_ENTRIES);
                        without += usize::from(
                            row.top.len() < FEWEST_TOP_ENTRIES && (row.actual.is_some() || !row.top.is_empty()),
                        );
                    }
                }
            }
        }
        Ok(if without > with_top { Basis::ActualToken } else { basis })
    }
}
