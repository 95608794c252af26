//! Sends one scenario with fresh words.

use std::time::Duration;

use fastrand::Rng;
use logitdiff_core::Error;
use logitdiff_sources::live::{Ask, Generation, Refusal};

use super::facts::Facts;
use super::guest::{Delivery, Guest, HangUp, Order, Stop};
use super::trial::{Exchange, Overcount, RowError, Sent, Trial};
use super::words::{Texts, Words, common_start};
use crate::limits::BROKEN_ROW;
use crate::scenario::{Call, Plain, Scenario, Start};

/// Under this, the client would hang up before it has sent its request.
const LEAST_PATIENCE: Duration = Duration::from_millis(5);

pub struct Bench<'a> {
    pub guest: Guest<'a>,
    pub facts: Facts,
    pub random: Rng,
    pub(super) words: Words,
}

impl Bench<'_> {
    /// None once the search must stop, for the reason that the guest holds.
    pub fn run(&mut self, scenario: &Scenario) -> Option<Trial> {
        self.guest.stop.is_none().then_some(())?;
        let mut trial = Trial::default();
        let finished = self
            .send_waves(scenario, &mut trial)
            .and_then(|()| self.compare_with_plain(scenario, &mut trial));
        if scenario.rescales_adapters() {
            self.set_adapter_scales(false, &mut trial);
        }
        finished?;
        if self.facts.counts_are_sound {
            trial.overcounts = self.overcounts(&trial);
        }
        Some(trial)
    }

    fn send_waves(&mut self, scenario: &Scenario, trial: &mut Trial) -> Option<()> {
        let mut texts = Texts::new(self.random.fork());
        let first_seed = self.random.u32(..1 << 30);
        for wave in scenario.waves() {
            if wave[0].rescales_adapters {
                self.set_adapter_scales(true, trial);
            }
            // Only a stream shows when a request runs.
            let shows_overlap = wave.len() > 1 && scenario.plain != Plain::Nothing;
            let streams = shows_overlap || wave.iter().any(|call| call.start == Start::Joins);
            let last_turn = trial.exchanges.last().map(Exchange::tokens).unwrap_or_default();
            let (mut prompts, mut orders) = (Vec::new(), Vec::new());
            for call in wave {
                let prompt = texts.prompt(&self.words, call.prompt, &last_turn);
                let mut ask = self.ask_for(call, &prompt);
                // vLLM does not stream the scores of a prompt.
                ask.streams = (streams && !ask.scores_prompt) || call.hangs_up_after.is_some();
                ask.sampling.seed = call.sampling.seed.map(|seed| seed.wrapping_add(first_seed));
                orders.push(self.order_for(call, &ask));
                prompts.push(prompt);
            }
            for (prompt, delivery) in prompts.into_iter().zip(self.send(&orders, trial)?) {
                self.receive(prompt, delivery, trial);
            }
        }
        Some(())
    }

    pub(super) fn ask_for(&self, call: &Call, prompt: &[u32]) -> Ask {
        let mut ask = self.words.ask(prompt, call.generate);
        ask.sampling = call.sampling;
        ask.scores_prompt = call.scores_prompt && self.facts.scores_prompts;
        ask.adapter = call.adapter;
        ask.must_go_on = call.is_helper;
        ask
    }

    fn order_for(&self, call: &Call, ask: &Ask) -> Order {
        let half_the_prefill = Duration::from_secs_f64(self.facts.speed.prefill * call.prompt.length as f64 / 2.0);
        let hang_up = call.hangs_up_after.map(|tokens| match tokens {
            0 => HangUp::After(half_the_prefill.max(LEAST_PATIENCE)),
            _ => HangUp::AfterPieces(tokens),
        });
        Order {
            joins: call.start == Start::Joins,
            hang_up,
            ..self.order(ask)
        }
    }

    fn order(&self, ask: &Ask) -> Order {
        let dialect = (self.facts.dialect, self.facts.alternatives);
        Order {
            wire: self.guest.server.wire(ask, dialect),
            dialect,
            joins: false,
            hang_up: None,
        }
    }

    fn send(&mut self, orders: &[Order], trial: &mut Trial) -> Option<Vec<Delivery>> {
        for (index, order) in orders.iter().enumerate() {
            trial.script.push(Sent {
                wire: order.wire.clone(),
                overlaps_next: index + 1 < orders.len(),
                hangs_up: order.hang_up.is_some(),
            });
        }
        self.guest.send(orders)
    }

    /// One request by itself, and how many seconds it took.
    pub(super) fn send_alone(&mut self, ask: &Ask, trial: &mut Trial) -> Option<(Result<Generation, Refusal>, f64)> {
        let delivery = self.send(&[self.order(ask)], trial)?.pop()?;
        Some((delivery.result, delivery.sent.elapsed().as_secs_f64()))
    }

    fn receive(&mut self, prompt: Vec<u32>, delivery: Delivery, trial: &mut Trial) {
        // The engines that score prompts are also told to ignore the end token, so they owe an answer.
        let is_owed = self.facts.scores_prompts && !delivery.has_hung_up;
        let result = match delivery.result {
            Ok(generation) if is_owed && generation.tokens.is_empty() => Err(Refusal::Failed("no tokens".to_owned())),
            other => other,
        };
        let generation = result.unwrap_or_else(|refusal| {
            note_refusal(refusal, trial.exchanges.len(), prompt.len() - 1, trial);
            Generation::default()
        });
        self.words.learn(&generation);
        self.facts.features.speculates |= generation.accepted_drafts.is_some();
        trial.exchanges.push(Exchange {
            prompt,
            generation,
            sent: delivery.sent,
            arrivals: delivery.arrivals,
            has_hung_up: delivery.has_hung_up,
            was_retried: delivery.was_retried,
        });
    }

    fn set_adapter_scales(&mut self, are_changed: bool, trial: &mut Trial) {
        match self.guest.server.set_adapter_scales(are_changed) {
            Ok(wire) => trial.script.push(Sent {
                wire,
                overlaps_next: false,
                hangs_up: false,
            }),
            Err(error) => {
                let in_flight = match self.guest.stop.take() {
                    Some(Stop::Lost { in_flight, .. }) => in_flight,
                    _ => Vec::new(),
                };
                let cause = format!("its adapters' scales may still be changed, since {}", error.cause());
                let error = Error::of_source(cause, "Set them again.");
                self.guest.stop = Some(Stop::Lost { error, in_flight });
            }
        }
    }

    fn overcounts(&self, trial: &Trial) -> Vec<Overcount> {
        let mut overcounts = Vec::new();
        let sequences: Vec<Vec<u32>> = trial.exchanges.iter().map(Exchange::tokens).collect();
        for (call, own) in trial.exchanges.iter().enumerate() {
            let others = sequences.iter().enumerate().filter(|&(other, _)| other != call);
            let shared = others.map(|(_, other)| common_start(&own.prompt, other)).max();
            let shared = shared.unwrap_or(0);
            let is_too_many = |&cached: &usize| cached > shared.max(self.words.shared_by_chance());
            if let Some(cached) = own.generation.cached.filter(is_too_many).filter(|_| !own.was_retried) {
                overcounts.push(Overcount { call, cached, shared });
            }
        }
        overcounts
    }
}

/// A reply that failed for its NaN is a broken row, at the first position that it should have had.
pub(super) fn note_refusal(refusal: Refusal, call: usize, position: usize, trial: &mut Trial) {
    if let Refusal::NotFinite(_) = refusal {
        trial.errors.push(RowError {
            call,
            position,
            size: BROKEN_ROW,
            is_foreign: false,
        });
    } else {
        trial.refusal.get_or_insert(refusal);
    }
}
