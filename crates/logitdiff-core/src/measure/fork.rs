//! The row at which two sequences choose different tokens.

use serde::{Deserialize, Serialize};

use super::kernel::Wanted;
use super::reader::{Buffers, Reader};
use super::row::Row;
use crate::align::Pair;
use crate::run::Logprob;
use logitdiff_files::Result;

#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub struct Fork {
    pub reference: Choice,
    pub candidate: Choice,
}

/// How one side sees its own token and its rival, the other side's.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub struct Choice {
    /// Whether its own token is its likeliest, where it lists any.
    pub greedy: Option<bool>,
    pub logprob: Option<f32>,
    /// The least by which its own token leads the rival.
    pub lead: Option<f32>,
    /// How many tokens are likelier than the rival: exactly so many where `rival_listed`, or else at least.
    pub ahead_of_rival: usize,
    pub rival_listed: bool,
}

pub fn measure(reader: &Reader, pair: &Pair) -> Result<Option<Fork>> {
    let Some(parting) = pair
        .parting
        .filter(|parting| pair.positions.contains(&parting.index.wrapping_sub(1)))
    else {
        return Ok(None);
    };
    let mut buffers = Buffers::default();
    let mut reference = reader.reference(pair, parting.index - 1, &mut buffers.reference)?;
    let mut candidate = reader.candidate(pair, parting.index - 1, &mut buffers.candidate)?.row;
    reference.difference(
        &mut candidate,
        Wanted {
            rtol: 0.0,
            extras: false,
        },
    );
    reference.bound_if_disjoint(&mut candidate);
    Ok(Some(Fork::new(
        &reference,
        parting.reference_token,
        &candidate,
        parting.other_token,
    )))
}

impl Fork {
    fn new(reference: &Row, reference_token: u32, candidate: &Row, candidate_token: u32) -> Self {
        Self {
            reference: choice(reference, reference_token, candidate_token),
            candidate: choice(candidate, candidate_token, reference_token),
        }
    }

    /// The choices that greedy generations would have made at this row.
    pub(super) fn of_best_tokens(reference: &Row, candidate: &Row) -> Option<Self> {
        Some(Self::new(
            reference,
            reference.summary.top.first()?.id,
            candidate,
            candidate.summary.top.first()?.id,
        ))
    }
}

fn choice(row: &Row, own: u32, rival: u32) -> Choice {
    let top = &row.summary.top;
    let (own_value, rival_value) = (row.value(own).and_then(Logprob::exact), row.value(rival));
    let rival_ceiling = rival_value.map(|(Logprob::Exact(value) | Logprob::AtMost(value))| value);
    let (ahead_of_rival, rival_listed) = row.rank_of(rival);
    Choice {
        greedy: top.first().map(|best| best.id == own || Some(best.value) == own_value),
        logprob: row.logprob(row.value(own)),
        lead: own_value.zip(rival_ceiling).map(|(own, rival)| own - rival),
        ahead_of_rival,
        rival_listed,
    }
}
