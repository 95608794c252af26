//! Confirms a suspicion about draws on fresh prompts, and shrinks it.
//!
//! A broken rule must be broken again. A skew is tested against the tilt t that the first draws suggest:
//!
//! ```text
//! evidence = Σ (t × value − ln Σ probability × e^(t × value))
//! ```
//!
//! That is a ratio of likelihoods, so a sound sampler reaches an evidence of x once in e^x times, however long it is
//! watched.

use logitdiff_sources::live::Sampling;

use super::observations::{Observation, Setting, Symptom, observe};
use super::tally::{Tallies, Tally};
use crate::limits::{
    CLEARING_DRAW_EVIDENCE, CONFIRMING_EVIDENCE, FORBIDDEN_DRAWS_TO_CONFIRM, LEAST_ODDS_FAULT, LEAST_TEMPERATURE_FAULT,
    MOST_REPEATS,
};
use crate::scenario::{Plain, Scenario, Start};
use crate::trials::{Bench, Sent};

/// Draws that were chosen for being suspect overstate their tilt.
const SHARE_OF_THE_FIRST_TILT: f64 = 0.8;
const LARGEST_TILT: f64 = 2.0;
/// A smaller scenario, and a replay, get so many times the draws that confirmed the fault.
const ROOM_TO_SHOW_AGAIN: f64 = 3.0;

pub struct DrawFault {
    pub symptom: Symptom,
    pub scenario: Scenario,
    /// Of the fresh draws alone.
    pub tallies: Tallies,
    pub trials: usize,
    pub script: Vec<Sent>,
    /// The least batch that shows it, where one request does not.
    pub least_batch: Option<usize>,
}

pub enum Followed {
    Confirmed(DrawFault),
    Cleared(Tally),
    Open(DrawFault),
}

impl DrawFault {
    /// One fault skews the draws in several ways, and the first to be suspect need not be the plainest.
    pub fn clearest_symptom(&self) -> Symptom {
        let skews = [Symptom::Temperature, Symptom::UnlistedTokens, Symptom::BestToken];
        let size = |symptom: &Symptom| self.tallies.of(*symptom).deviations().abs();
        let clearest = skews.into_iter().max_by(|one, other| size(one).total_cmp(&size(other)));
        clearest
            .filter(|_| skews.contains(&self.symptom))
            .unwrap_or(self.symptom)
    }

    pub fn trials_for_a_replay(&self) -> usize {
        (ROOM_TO_SHOW_AGAIN * self.trials as f64) as usize
    }
}

/// `suspect` is the tally of the draws so far.
pub fn follow_up(symptom: Symptom, suspect: Tally, scenario: &Scenario, shrinks: bool, bench: &mut Bench) -> Followed {
    let least = match symptom {
        Symptom::Temperature => LEAST_TEMPERATURE_FAULT,
        _ => LEAST_ODDS_FAULT,
    };
    let tilt = (SHARE_OF_THE_FIRST_TILT * suspect.tilt().abs()).clamp(least, LARGEST_TILT);
    let test = Test {
        symptom,
        tilt: tilt.copysign(suspect.tilt()),
    };
    let only_draws = Scenario::new(Plain::Nothing, scenario.calls.clone());
    match test.run(only_draws, usize::MAX, bench) {
        Followed::Confirmed(fault) if shrinks => {
            let (test, fault) = too_hot_without_cuts(&fault, bench).unwrap_or((test, fault));
            Followed::Confirmed(test.shrink(fault, bench))
        }
        other => other,
    }
}

/// A temperature that is too high lets more tokens pass top-p and min-p, and that shows long before the temperature
/// does. So such a fault is tried again without the cuts.
fn too_hot_without_cuts(fault: &DrawFault, bench: &mut Bench) -> Option<(Test, DrawFault)> {
    if !matches!(fault.symptom, Symptom::Forbidden(Setting::TopP | Setting::MinP)) {
        return None;
    }
    let mut scenario = fault.scenario.clone();
    for call in &mut scenario.calls {
        call.sampling = Sampling {
            temperature: 1.0,
            ..Sampling::default()
        };
    }
    let test = Test {
        symptom: Symptom::UnlistedTokens,
        tilt: LEAST_ODDS_FAULT,
    };
    match test.run(scenario, usize::MAX, bench) {
        Followed::Confirmed(too_hot) => Some((test, too_hot)),
        _ => None,
    }
}

#[derive(Clone, Copy)]
struct Test {
    symptom: Symptom,
    tilt: f64,
}

impl Test {
    fn run(self, scenario: Scenario, most_draws: usize, bench: &mut Bench) -> Followed {
        let mut fault = DrawFault {
            symptom: self.symptom,
            scenario,
            tallies: Tallies::default(),
            trials: 0,
            script: Vec::new(),
            least_batch: None,
        };
        let mut evidence = 0.0;
        let mut most_trials = MOST_REPEATS;
        while fault.trials < most_trials && fault.tallies.of(self.symptom).count < most_draws {
            let Some(trial) = bench.run(&fault.scenario) else { break };
            let observations = observe(&fault.scenario, &trial, &bench.facts);
            fault.tallies.add(&observations);
            (fault.trials, fault.script) = (fault.trials + 1, trial.script);
            let tally = fault.tallies.of(self.symptom);
            if self.symptom.is_a_rule() {
                if tally.sum >= FORBIDDEN_DRAWS_TO_CONFIRM as f64 {
                    return Followed::Confirmed(fault);
                }
                // A rule that is seldom broken takes long to confirm, so each break earns as many trials again.
                most_trials = MOST_REPEATS * (1 + tally.sum as usize);
                continue;
            }
            evidence += observations.iter().map(|own| self.evidence_of(own)).sum::<f64>();
            if evidence >= f64::from(CONFIRMING_EVIDENCE) {
                return Followed::Confirmed(fault);
            }
            if evidence <= CLEARING_DRAW_EVIDENCE {
                return Followed::Cleared(tally);
            }
        }
        Followed::Open(fault)
    }

    fn evidence_of(self, observation: &Observation) -> f64 {
        if observation.symptom != self.symptom {
            return 0.0;
        }
        let tilted = observation
            .outcomes
            .iter()
            .map(|(chance, value)| chance * (self.tilt * value).exp());
        self.tilt * observation.value - tilted.sum::<f64>().ln()
    }

    /// Tries one request alone, and then bisects the batch.
    fn shrink(self, confirmed: DrawFault, bench: &mut Bench) -> DrawFault {
        let most_draws = (ROOM_TO_SHOW_AGAIN * confirmed.tallies.of(self.symptom).count as f64) as usize;
        let whole = confirmed.scenario.clone();
        let Some(telling) = whole.calls.iter().find(|call| self.symptom.shows_under(call.sampling)) else {
            return confirmed;
        };
        // Copies of the request that can show it, so that a smaller batch has no fewer of those.
        let batch_of = |size: usize| {
            let copies = (0..size).map(|index| {
                let mut call = telling
                    .clone()
                    .starting(if index == 0 { Start::Alone } else { Start::Together });
                (call.prompt.text, call.prompt.edit, call.is_helper) = (index, None, false);
                call
            });
            Scenario::new(Plain::Nothing, copies)
        };
        let (mut best, mut sound, mut faulty) = (confirmed, 0, whole.concurrency());
        while faulty - sound > 1 && bench.guest.stop.is_none() {
            let size = if sound == 0 { 1 } else { sound.midpoint(faulty) };
            match self.run(batch_of(size), most_draws, bench) {
                Followed::Confirmed(smaller) => (best, faulty) = (smaller, size),
                _ => sound = size,
            }
        }
        let is_bisected = bench.guest.stop.is_none() && faulty < whole.concurrency();
        best.least_batch = Some(faulty).filter(|&size| size > 1 && is_bisected);
        best
    }
}
