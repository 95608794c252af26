//! Repeats a suspicious trial on fresh words, beside controls, until it is confirmed or gone.

use logitdiff_core::internal::stats;

use super::evidence::{AtAPlace, Place, Spikes, best_place, spikes};
use super::noise::Noise;
use crate::limits::{CONFIRMING_EVIDENCE, DOUBTING_EVIDENCE, FEWEST_CONTROLS, MOST_REPEATS, SPIKES_IN_DOUBT};
use crate::scenario::Scenario;
use crate::trials::{Bench, RowError, Trial};

/// The most that are sent for spikes, where a control has fewer rows than a trial.
const CONTROLS_FOR_A_REPEAT: usize = 3;
const TRIES_OF_A_REPEAT: usize = 3;

pub struct Inquiry {
    pub scenario: Scenario,
    pub first: Trial,
    pub repeats: Vec<Trial>,
    /// The largest error of each control.
    pub controls: Vec<f32>,
    /// The last control that was loud in the same way, and how many were.
    loud_control: Option<(Scenario, Trial)>,
    loud_controls: usize,
}

#[derive(PartialEq)]
pub enum Outcome {
    Confirmed,
    Cleared,
    /// The budget ran out, or the trials say neither.
    Open,
}

impl Inquiry {
    pub fn new(scenario: Scenario, first: Trial) -> Self {
        Self {
            scenario,
            first,
            repeats: Vec::new(),
            controls: Vec::new(),
            loud_control: None,
            loud_controls: 0,
        }
    }

    /// Where the controls are loud too, and that repeats, the trigger is not the cause. The inquiry then turns to them.
    pub fn settle(&mut self, bench: &mut Bench, noise: &mut Noise) -> Outcome {
        let outcome = self.pursue(bench, noise, CONFIRMING_EVIDENCE, true);
        let are_mostly_loud = 2 * self.loud_controls > self.controls.len();
        let Some((scenario, trial)) = self.loud_control.take().filter(|_| are_mostly_loud) else {
            return outcome;
        };
        let mut without_trigger = Self::new(scenario, trial);
        match without_trigger.settle(bench, noise) {
            Outcome::Cleared => outcome,
            Outcome::Open if outcome == Outcome::Confirmed => outcome,
            other => {
                *self = without_trigger;
                other
            }
        }
    }

    /// Sends repeats until there is the `needed` evidence.
    pub fn pursue(&mut self, bench: &mut Bench, noise: &mut Noise, needed: f32, with_controls: bool) -> Outcome {
        let has_controls = with_controls && self.scenario.control(None).is_some_and(|own| bench.facts.allows(&own));
        loop {
            let (place, spikes) = self.weigh(noise);
            let at_a_place = place.as_ref().map_or(f32::MIN, |own| own.evidence);
            let is_enough = at_a_place.max(spikes.evidence) >= needed;
            if !is_enough && (self.repeats.len() >= MOST_REPEATS || (place.is_none() && !spikes.are_open)) {
                return self.outcome_so_far(noise);
            }
            // A place needs controls only to show that the trigger matters. Spikes are measured against them.
            let wanted_controls = match &place {
                _ if !has_controls => 0,
                _ if is_enough => FEWEST_CONTROLS,
                Some(own) if own.evidence > 0.0 => own.loud_repeats / 3,
                _ if spikes.count > 0 && spikes.controls < self.repeats.len() as f32 => {
                    CONTROLS_FOR_A_REPEAT * self.repeats.len()
                }
                _ => 0,
            };
            let was_sent = if self.controls.len() < wanted_controls {
                let place = place.filter(|own| own.evidence > 0.0).map(|own| own.place);
                self.add_control(bench, noise, place)
            } else if is_enough {
                return Outcome::Confirmed;
            } else {
                self.add_repeat(bench, noise)
            };
            if was_sent.is_none() {
                return self.outcome_so_far(noise);
            }
        }
    }

    fn weigh(&self, noise: &Noise) -> (Option<AtAPlace>, Spikes) {
        let mut spikes = spikes(&self.first, &self.repeats, noise);
        // A quiet scenario is the control itself, so there is nothing that its spikes could stand out from.
        if self.scenario.is_quiet() {
            (spikes.evidence, spikes.count, spikes.are_open) = (0.0, 0, false);
        }
        (best_place(&self.first, &self.repeats, noise), spikes)
    }

    /// What could not be followed to its end is still cleared if the server's noise explains it.
    fn outcome_so_far(&self, noise: &Noise) -> Outcome {
        let (place, spikes) = self.weigh(noise);
        let is_quiet = noise.loud_control_rows() == 0;
        let is_unlike_noise = |own: AtAPlace| match own.place {
            Place::Count { .. } => true,
            _ if is_quiet => own.evidence >= 0.0,
            _ => own.evidence > DOUBTING_EVIDENCE,
        };
        let has_open_spikes = spikes.are_open && (spikes.count > 0 || self.repeats.is_empty());
        let has_many_spikes = spikes.count >= SPIKES_IN_DOUBT && spikes.evidence > DOUBTING_EVIDENCE;
        if place.is_some_and(is_unlike_noise) || has_open_spikes || has_many_spikes {
            Outcome::Open
        } else {
            Outcome::Cleared
        }
    }

    /// By the first trial alone.
    pub fn is_unlike_noise(&self, noise: &Noise) -> bool {
        self.outcome_so_far(noise) == Outcome::Open
    }

    fn add_repeat(&mut self, bench: &mut Bench, noise: &mut Noise) -> Option<()> {
        // A trial that the server failed is no quiet one.
        let mut tries = (0..TRIES_OF_A_REPEAT).map_while(|_| bench.run(&self.scenario));
        let trial = tries.find(|trial| trial.refusal.is_none())?;
        noise.observe(&self.scenario, &trial);
        self.repeats.push(trial);
        Some(())
    }

    fn add_control(&mut self, bench: &mut Bench, noise: &mut Noise, place: Option<Place>) -> Option<()> {
        let scenario = self.scenario.control(place.map(Place::call))?;
        let trial = bench.run(&scenario)?;
        noise.observe(&scenario, &trial);
        self.controls.push(trial.largest_error());
        // Noise is loud here and there. A fault that needs no trigger is so from its place on.
        let from = match place {
            Some(Place::Row { position, .. }) if self.scenario.calls.len() > 1 => position,
            _ => 0,
        };
        let later = trial
            .errors
            .iter()
            .filter(|row| row.position >= from)
            .map(|row| row.size);
        let is_loud = stats::median(later).is_some_and(|size| size > noise.limit());
        noise.add_control(&scenario, &trial);
        if is_loud && scenario.calls.len() == 1 {
            self.loud_controls += 1;
            self.loud_control = Some((scenario, trial));
        }
        Some(())
    }

    /// The trials of a lone request that was cleared are as good as controls.
    pub fn add_to(&self, noise: &mut Noise) {
        self.trials().for_each(|trial| noise.add_control(&self.scenario, trial));
    }

    pub fn trials(&self) -> impl Iterator<Item = &Trial> {
        [&self.first].into_iter().chain(&self.repeats)
    }

    /// Whether a trial of this scenario shows the fault.
    pub fn shows_in(&self, trial: &Trial, noise: &Noise) -> bool {
        let (place, spikes) = self.weigh(noise);
        let is_at_its_place = place.is_some_and(|own| own.place.is_loud_in(trial, noise.limit()));
        is_at_its_place || trial.largest_error() > spikes.limit
    }

    pub fn showing_repeats(&self, noise: &Noise) -> usize {
        self.repeats.iter().filter(|trial| self.shows_in(trial, noise)).count()
    }

    /// Of the repeats, since the first trial was chosen for showing it.
    pub fn rate(&self, noise: &Noise) -> f32 {
        (self.showing_repeats(noise) as f32 / self.repeats.len().max(1) as f32).max(1.0 / MOST_REPEATS as f32)
    }

    /// The first row that is loud in most trials, or else the loudest of any.
    pub fn first_loud_row(&self, noise: &Noise) -> Option<RowError> {
        let limit = noise.limit();
        let loud_rows = || {
            self.trials()
                .flat_map(|trial| &trial.errors)
                .filter(|row| row.size > limit)
        };
        let is_usual = |row: &&RowError| {
            let is_loud = |trial: &&Trial| trial.error_at(row.call, row.position) > Some(limit);
            2 * self.trials().filter(is_loud).count() > self.trials().count()
        };
        let usual = loud_rows().filter(is_usual).min_by_key(|row| row.position);
        usual
            .or(loud_rows().max_by(|one, other| one.size.total_cmp(&other.size)))
            .copied()
    }
}
