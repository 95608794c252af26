//! Sends a scenario, follows up what it shows, and keeps the faults and doubts that result.

use std::collections::BTreeMap;
use std::sync::Arc;

use logitdiff_core::Precision;
use logitdiff_sources::Observer;
use logitdiff_sources::live::Refusal;

use crate::draws::{DrawFault, Followed, Tallies, follow_up, observe};
use crate::relations::Seen;
use crate::rows::{Edge, Inquiry, Noise, Outcome, is_suspicious, shrink};
use crate::scenario::{Kind, Plain, Scenario};
use crate::trials::{Bench, Trial};

pub struct Examiner<'a> {
    pub bench: Bench<'a>,
    pub noise: Noise,
    pub tallies: Tallies,
    pub seen: BTreeMap<Kind, Seen>,
    pub faults: Vec<Fault>,
    pub doubts: Vec<(Kind, Doubt)>,
    pub draws: usize,
    /// The temperature's tally in standard errors, after each number of draws.
    pub temperature_history: Vec<(usize, f64)>,
    /// The largest error of a trial that was cleared although no control was half as loud.
    pub lone_spike: Option<(Kind, f32)>,
    /// The largest error in each relation that did not repeat, but that cannot be noise either.
    unexplained: BTreeMap<Kind, f32>,
    /// A replay's scenario has been shrunk already.
    pub shrinks: bool,
    observer: Arc<dyn Observer>,
}

pub enum Fault {
    Rows(Box<RowFault>),
    Draws(DrawFault),
}

pub struct RowFault {
    pub kind: Kind,
    /// The inquiry that confirmed it, beside controls.
    pub confirmed: Inquiry,
    pub shrunk: Option<Inquiry>,
    pub edge: Option<Edge>,
}

pub enum Doubt {
    /// Neither confirmed nor cleared.
    Rows(Box<Inquiry>),
    Draws(DrawFault),
    /// A row was off by so much, in a way that noise never is, and that did not repeat.
    Unexplained(f32),
    /// It differs too, and was not followed up, since one fault often shows in several relations.
    AfterAFault,
    /// The server failed two trials in a row, with these words.
    Fails(String),
}

impl RowFault {
    pub fn least(&self) -> &Inquiry {
        self.shrunk.as_ref().unwrap_or(&self.confirmed)
    }
}

impl Fault {
    pub fn kind(&self) -> Kind {
        match self {
            Self::Rows(fault) => fault.kind,
            Self::Draws(_) => Kind::Sampler,
        }
    }
}

impl<'a> Examiner<'a> {
    pub fn new(bench: Bench<'a>, precision: Option<Precision>, observer: Arc<dyn Observer>) -> Self {
        Self {
            bench,
            noise: Noise::new(precision),
            tallies: Tallies::default(),
            seen: BTreeMap::new(),
            faults: Vec::new(),
            doubts: Vec::new(),
            draws: 0,
            temperature_history: Vec::new(),
            lone_spike: None,
            unexplained: BTreeMap::new(),
            shrinks: true,
            observer,
        }
    }

    /// Whether more trials of this relation could change what is said of it.
    pub fn is_undecided(&self, kind: Kind) -> bool {
        self.faults.iter().all(|fault| fault.kind() != kind) && self.doubts.iter().all(|(own, _)| *own != kind)
    }

    /// None once the search must stop.
    pub fn examine(&mut self, kind: Kind, scenario: &Scenario) -> Option<()> {
        let trial = self.first_trial(kind, scenario)?;
        self.seen.entry(kind).or_default().add(scenario, &trial);
        if self.is_undecided(Kind::Sampler) {
            self.examine_draws(scenario, &trial);
        }
        self.noise.observe(scenario, &trial);
        if is_suspicious(&trial, &self.noise) {
            self.examine_rows(kind, Inquiry::new(scenario.clone(), trial));
        } else {
            self.noise.add_control(scenario, &trial);
        }
        self.bench.guest.stop.is_none().then_some(())
    }

    fn first_trial(&mut self, kind: Kind, scenario: &Scenario) -> Option<Trial> {
        let server = Arc::clone(&self.bench.guest.server);
        let drafts_before = (kind == Kind::Speculation).then(|| server.accepted_drafts()).flatten();
        let mut trial = self.bench.run(scenario)?;
        if let Some(Refusal::Failed(_)) = trial.refusal {
            self.seen.entry(kind).or_default().refusal = trial.refusal;
            trial = self.bench.run(scenario)?;
            if let Some(failure @ Refusal::Failed(_)) = &trial.refusal {
                self.doubts.push((kind, Doubt::Fails(failure.describe())));
            }
        }
        if let Some(before) = drafts_before {
            let accepted = server.accepted_drafts().unwrap_or(0).saturating_sub(before);
            self.seen.entry(kind).or_default().accepted_drafts += accepted;
        }
        Some(trial)
    }

    fn examine_draws(&mut self, scenario: &Scenario, trial: &Trial) {
        let observations = observe(scenario, trial, &self.bench.facts);
        self.tallies.add(&observations);
        if scenario.plain == Plain::Nothing {
            self.draws += trial
                .exchanges
                .iter()
                .map(|own| own.generation.rows.len())
                .sum::<usize>();
            let deviations = self.tallies.temperature_deviations();
            self.temperature_history.push((self.draws, deviations));
        }
        while let Some(symptom) = self.tallies.suspect(&observations) {
            match follow_up(
                symptom,
                self.tallies.of(symptom),
                scenario,
                self.shrinks,
                &mut self.bench,
            ) {
                Followed::Cleared(tally) => self.tallies.replace(symptom, tally),
                Followed::Confirmed(fault) => return self.faults.push(Fault::Draws(fault)),
                Followed::Open(fault) => return self.doubts.push((Kind::Sampler, Doubt::Draws(fault))),
            }
        }
    }

    fn examine_rows(&mut self, kind: Kind, mut inquiry: Inquiry) {
        if self.faults.iter().any(|fault| matches!(fault, Fault::Rows(_))) {
            if inquiry.is_unlike_noise(&self.noise) {
                self.doubts.push((kind, Doubt::AfterAFault));
            }
            return;
        }
        match inquiry.settle(&mut self.bench, &mut self.noise) {
            Outcome::Open => self.doubts.push((kind, Doubt::Rows(Box::new(inquiry)))),
            Outcome::Confirmed => self.shrink_and_keep(kind, inquiry),
            Outcome::Cleared => self.clear(kind, &inquiry),
        }
    }

    fn clear(&mut self, kind: Kind, inquiry: &Inquiry) {
        let spike_limit = self.noise.spike_limit(&inquiry.first);
        for trial in inquiry.trials().filter(|trial| trial.largest_error() > spike_limit) {
            let size = trial.largest_error();
            if self.noise.cannot_explain(trial) {
                let largest = self.unexplained.entry(kind).or_default();
                *largest = largest.max(size);
            } else if self.lone_spike.is_none_or(|(_, earlier)| size > earlier) {
                self.lone_spike = Some((kind, size));
            }
        }
        inquiry.add_to(&mut self.noise);
    }

    /// A doubt ends a relation's trials, and a later trial may yet confirm a rare fault. So these doubts wait for the end.
    pub fn doubt_what_is_unexplained(&mut self) {
        for (kind, size) in std::mem::take(&mut self.unexplained) {
            if self.faults.is_empty() && self.is_undecided(kind) {
                self.doubts.push((kind, Doubt::Unexplained(size)));
            }
        }
    }

    fn shrink_and_keep(&mut self, found_in: Kind, confirmed: Inquiry) {
        let (mut shrunk, mut edge) = (None, None);
        if self.shrinks {
            self.observer
                .note(&format!("A difference in {found_in} repeats. Shrinking it now."));
            (shrunk, edge) = shrink(&confirmed, &mut self.bench, &mut self.noise);
        }
        let least = &shrunk.as_ref().unwrap_or(&confirmed).scenario;
        let kind = least.kind(self.bench.facts.features.speculates);
        if kind != found_in {
            self.doubts.push((found_in, Doubt::AfterAFault));
        }
        self.faults.push(Fault::Rows(Box::new(RowFault {
            kind,
            confirmed,
            shrunk,
            edge,
        })));
    }
}
