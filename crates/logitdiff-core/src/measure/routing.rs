//! Which experts a token went to, and where that differs from the reference.

use serde::{Deserialize, Serialize};

/// Models choose up to about this many experts for a token. Where their number is not known, so many are watched.
const MOST_CHOSEN_EXPERTS: usize = 10;

#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize)]
pub struct Routing {
    /// In how many layers the token went to other experts than in the reference.
    pub flips: u16,
    /// The earliest. Later ones follow from it, so only this one can be judged by its margin.
    pub first: Option<Flip>,
    pub miscount: Option<Miscount>,
    /// Whether the number of experts is not known, so that any change in the order of the best ones was counted.
    pub by_order: bool,
    /// Whether a router was seen to choose other experts than its best, as one with a bias or with groups does.
    pub chose_off_rank: bool,
    /// Whether a run holds no gates, so that its choice was taken to be its router's best.
    pub is_assumed: bool,
}

/// The first router that used another number of experts than the reference's.
#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize)]
pub struct Miscount {
    pub state: u16,
    pub wanted: u16,
    pub used: u16,
}

/// A token that went to another expert than in the reference.
#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize)]
pub struct Flip {
    /// The router's index among the paired states.
    pub state: u16,
    pub dropped: u16,
    pub taken: u16,
    /// By how much the reference preferred the dropped expert.
    pub margin: f32,
}

/// What one router did with one token.
pub struct Choice<'a> {
    logits: &'a [f32],
    /// Those with a gate, or else the router's best. None where not even their number is known.
    experts: Option<Vec<usize>>,
    is_assumed: bool,
}

impl<'a> Choice<'a> {
    pub fn new(logits: &'a [f32], gates: Option<&[f32]>, count: Option<usize>) -> Self {
        match gates.filter(|gates| gates.len() == logits.len()) {
            Some(gates) => {
                let experts = (0..gates.len()).filter(|&expert| gates[expert] != 0.0).collect();
                Self {
                    logits,
                    experts: Some(experts),
                    is_assumed: false,
                }
            }
            None => Self {
                logits,
                experts: count.map(|count| best_experts(logits, count)),
                is_assumed: true,
            },
        }
    }

    fn is_off_rank(&self) -> bool {
        let Some(experts) = &self.experts else { return false };
        let lowest = experts
            .iter()
            .map(|&expert| self.logits[expert])
            .fold(f32::INFINITY, f32::min);
        self.logits.iter().filter(|&&logit| logit > lowest).count() >= experts.len().max(1)
    }
}

fn best_experts(logits: &[f32], count: usize) -> Vec<usize> {
    let mut experts: Vec<usize> = (0..logits.len()).collect();
    experts.sort_by(|&a, &b| logits[b].total_cmp(&logits[a]));
    experts.truncate(count);
    experts
}

impl Routing {
    /// `wanted` is the reference's choice.
    pub(super) fn add(&mut self, state: u16, wanted: &Choice, used: &Choice) {
        // A candidate may leave its ranking by a bug, so its gates only count where the reference has none.
        self.chose_off_rank |= if wanted.is_assumed {
            used.is_off_rank()
        } else {
            wanted.is_off_rank()
        };
        self.is_assumed |= wanted.is_assumed || used.is_assumed;
        match wanted.experts.as_ref().zip(used.experts.as_ref()) {
            Some((own, other)) => self.add_experts(state, wanted.logits, own, other),
            None => self.add_reordering(state, wanted.logits, used.logits),
        }
    }

    fn add_reordering(&mut self, state: u16, logits: &[f32], other: &[f32]) {
        self.by_order = true;
        let [wanted, used] =
            [logits, other].map(|logits| best_experts(logits, MOST_CHOSEN_EXPERTS.min(logits.len() / 2)));
        if let Some(rank) = wanted.iter().zip(&used).position(|(wanted, used)| wanted != used) {
            self.add_experts(state, logits, &wanted[..=rank], &used[..=rank]);
        }
    }

    fn add_experts(&mut self, state: u16, logits: &[f32], wanted: &[usize], used: &[usize]) {
        if wanted.len() != used.len() {
            self.miscount.get_or_insert(Miscount {
                state,
                wanted: wanted.len() as u16,
                used: used.len() as u16,
            });
        }
        let by_logit = |a: &&usize, b: &&usize| logits[**a].total_cmp(&logits[**b]);
        let dropped = wanted.iter().filter(|expert| !used.contains(expert)).max_by(by_logit);
        let taken = used.iter().filter(|expert| !wanted.contains(expert)).min_by(by_logit);
        if let Some((&dropped, &taken)) = dropped.zip(taken) {
            self.flips += 1;
            let margin = (logits[dropped] - logits[taken]).abs();
            self.first.get_or_insert(Flip {
                state,
                dropped: dropped as u16,
                taken: taken as u16,
                margin,
            });
        }
    }
}
