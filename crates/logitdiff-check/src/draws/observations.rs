//! What each draw should have been, by its row and its request's settings.

use logitdiff_core::internal::{Logprob, PartialRow};
use logitdiff_sources::live::Sampling;

use crate::limits::{TIED_LOGPROBS, TIED_MASS, UNLIKELY_GENERATION};
use crate::scenario::Scenario;
use crate::trials::{Exchange, Facts, Trial};

/// llama.cpp's penalties count so many of the last tokens, the prompt's too. Other engines count all that were generated.
const LLAMA_CPP_PENALTY_WINDOW: usize = 64;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Setting {
    Greedy,
    TopK,
    TopP,
    MinP,
    Penalty,
}

/// In the order in which they are followed up, since a forbidden token says more than a skew that it causes.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Symptom {
    Forbidden(Setting),
    /// One seed gives two answers from identical rows.
    SeedIgnored,
    /// Requests without a common seed give the same unlikely answer.
    SharedRandomness,
    /// The listed tokens are drawn as if at another temperature.
    Temperature,
    /// These three are drawn too often or too seldom.
    UnlistedTokens,
    BestToken,
    LastKeptToken(Setting),
}

impl Symptom {
    /// Whether a single request with these settings can show it.
    pub fn shows_under(self, sampling: Sampling) -> bool {
        match self {
            Self::Forbidden(setting) | Self::LastKeptToken(setting) => Setting::of(sampling) == Some(setting),
            Self::UnlistedTokens => Setting::of(sampling).is_none() && sampling.temperature == 1.0,
            Self::Temperature | Self::BestToken => Setting::of(sampling).is_none(),
            Self::SeedIgnored | Self::SharedRandomness => false,
        }
    }
}

impl Setting {
    /// None where only the temperature shapes the draws.
    fn of(sampling: Sampling) -> Option<Self> {
        let settings = [
            (sampling.penalty.is_some(), Self::Penalty),
            (sampling.temperature == 0.0, Self::Greedy),
            (sampling.top_k.is_some(), Self::TopK),
            (sampling.top_p.is_some(), Self::TopP),
            (sampling.min_p.is_some(), Self::MinP),
        ];
        settings
            .into_iter()
            .find_map(|(is_set, setting)| is_set.then_some(setting))
    }
}

pub struct Observation {
    pub symptom: Symptom,
    /// Each value that the draw could have had, after its probability. It is empty for a rule, which has the value 1
    /// where it is broken.
    pub outcomes: Vec<(f64, f64)>,
    pub value: f64,
    /// How far the drawn token's logit lies above the mean of the listed ones, in units of the temperature.
    pub logit: f64,
}

/// One token, and the logprobs that it was chosen among, the best first.
struct Draw {
    listed: Vec<f64>,
    /// None where it is not listed.
    rank: Option<usize>,
    logprob: f64,
}

pub fn observe(scenario: &Scenario, trial: &Trial, facts: &Facts) -> Vec<Observation> {
    let mut observations = Vec::new();
    for (index, call) in scenario.subjects() {
        let own = &trial.exchanges[index];
        // Requests for one prompt are there to test seeds. They may repeat each other's draws, which would count twice.
        let tests_seeds = call.sampling.temperature > 0.0 && scenario.shares_a_prefix();
        let rows = if tests_seeds { &[][..] } else { &own.generation.rows };
        for (step, row) in rows.iter().enumerate() {
            if let Some(draw) = Draw::new(row, own.generation.tokens[step]) {
                observations.extend(match call.sampling {
                    Sampling {
                        penalty: Some(penalty), ..
                    } => vec![of_penalty(&draw, own, step, penalty)],
                    sampling => of_draw(&draw, sampling, facts.scores_after_sampling),
                });
            }
        }
        for (other, earlier) in scenario.calls[..index].iter().zip(&trial.exchanges) {
            if call.sampling.temperature > 0.0 && earlier.prompt == own.prompt {
                let has_same_seed = call.sampling.seed.is_some() && call.sampling == other.sampling;
                observations.extend(of_pair(earlier, own, has_same_seed));
            }
        }
    }
    observations
}

impl Draw {
    fn new(row: &PartialRow, token: u32) -> Option<Self> {
        let logprob = row.actual.and_then(Logprob::exact).filter(|_| row.top.len() > 1)?;
        let listed: Vec<f64> = row.top.iter().map(|&(_, value)| f64::from(value)).collect();
        // Some servers spell the drawn token in another way than the same token among the alternatives.
        let by_value = row.top.iter().position(|&(_, value)| value == logprob);
        let is_above_the_last = f64::from(logprob) > listed[listed.len() - 1];
        let rank = row.top.iter().position(|&(own, _)| own == token);
        (logprob.is_finite() && listed.iter().all(|value| value.is_finite())).then_some(Self {
            rank: rank.or(by_value.filter(|_| is_above_the_last)),
            listed,
            logprob: logprob.into(),
        })
    }

    fn rule(&self, setting: Setting, least_logprob: f64) -> Observation {
        rule(
            Symptom::Forbidden(setting),
            self.logprob < least_logprob - TIED_LOGPROBS,
        )
    }

    /// How many of the best tokens it takes to reach this probability.
    fn count_to_reach(&self, mass: f64) -> Option<usize> {
        let mut sum = 0.0;
        let last = self.listed.iter().position(|logprob| {
            sum += logprob.exp();
            sum >= mass
        });
        last.map(|last| last + 1)
    }

    fn count_from(&self, least_logprob: f64) -> usize {
        self.listed.iter().filter(|&&logprob| logprob >= least_logprob).count()
    }

    fn logit(&self, temperature: f64) -> f64 {
        let (mut weights, mut weighted) = (0.0, 0.0);
        for logprob in &self.listed {
            let weight = ((logprob - self.listed[0]) / temperature).exp();
            weights += weight;
            weighted += weight * logprob;
        }
        (self.logprob - weighted / weights) / temperature
    }

    /// Of a draw that fell among the best `count` tokens, given that it did. `value_of` takes a rank.
    fn among(
        &self,
        count: usize,
        temperature: f64,
        symptom: Symptom,
        value_of: impl Fn(usize) -> f64,
    ) -> Option<Observation> {
        let rank = self.rank.filter(|&rank| rank < count)?;
        let weight_of = |logprob: &f64| ((logprob - self.listed[0]) / temperature).exp();
        let total: f64 = self.listed[..count].iter().map(weight_of).sum();
        let outcomes = (0..count).map(|rank| (weight_of(&self.listed[rank]) / total, value_of(rank)));
        Some(Observation {
            symptom,
            outcomes: outcomes.collect(),
            value: value_of(rank),
            logit: self.logit(temperature),
        })
    }
}

fn rule(symptom: Symptom, is_broken: bool) -> Observation {
    Observation {
        symptom,
        outcomes: Vec::new(),
        value: is_broken.into(),
        logit: 0.0,
    }
}

fn of_draw(draw: &Draw, sampling: Sampling, scores_after_sampling: bool) -> Vec<Observation> {
    let temperature = if scores_after_sampling {
        1.0
    } else {
        sampling.temperature
    };
    let best = draw.listed[0];
    // The fewest and the most tokens that a cut may keep, where the list shows that.
    let (setting, kept) = match sampling {
        _ if sampling.temperature == 0.0 => return vec![draw.rule(Setting::Greedy, best)],
        Sampling { top_k: Some(count), .. } => (Setting::TopK, Some((count, count))),
        Sampling { top_p: Some(mass), .. } => {
            let (fewest, most) = (
                draw.count_to_reach(mass - TIED_MASS),
                draw.count_to_reach(mass + TIED_MASS),
            );
            (Setting::TopP, fewest.zip(most))
        }
        Sampling { min_p: Some(share), .. } => {
            let least = best + share.ln();
            let kept = (
                draw.count_from(least + TIED_LOGPROBS),
                draw.count_from(least - TIED_LOGPROBS),
            );
            (Setting::MinP, Some(kept))
        }
        _ => return without_a_cut(draw, temperature),
    };
    let Some((fewest, most)) = kept.filter(|&(_, most)| (1..draw.listed.len()).contains(&most)) else {
        return Vec::new();
    };
    let last = draw.listed[most - 1];
    let mut observations = vec![draw.rule(setting, last)];
    if fewest == most && most > 1 && draw.listed[most] < last - TIED_LOGPROBS {
        let is_last = |rank| f64::from(rank + 1 == most);
        observations.extend(draw.among(most, temperature, Symptom::LastKeptToken(setting), is_last));
    }
    observations
}

fn without_a_cut(draw: &Draw, temperature: f64) -> Vec<Observation> {
    // A token that ties with the list's last may or may not be listed.
    let count = draw.count_from(draw.listed[draw.listed.len() - 1] + TIED_LOGPROBS);
    let logit_of = |rank: usize| (draw.listed[rank] - draw.listed[0]) / temperature;
    let mut observations = Vec::new();
    observations.extend(draw.among(count, temperature, Symptom::Temperature, logit_of));
    observations.extend(draw.among(count, temperature, Symptom::BestToken, |rank| f64::from(rank == 0)));
    // At any other temperature, the probability of the unlisted tokens is not known.
    if temperature == 1.0 {
        let listed = draw.listed[..count]
            .iter()
            .map(|logprob| logprob.exp())
            .sum::<f64>()
            .min(1.0);
        observations.push(Observation {
            symptom: Symptom::UnlistedTokens,
            outcomes: vec![(listed, 0.0), (1.0 - listed, 1.0)],
            value: draw.rank.is_none_or(|rank| rank >= count).into(),
            logit: draw.logit(temperature),
        });
    }
    observations
}

/// The request is greedy, so the token must be the best after the penalties, by either way of counting.
fn of_penalty(draw: &Draw, own: &Exchange, step: usize, penalty: f64) -> Observation {
    let (tokens, row) = (own.tokens(), &own.generation.rows[step]);
    let end = own.prompt.len() + step;
    let is_broken_with = |counted: &[u32]| {
        let penalised = |token: u32, logprob: f64| match counted.iter().filter(|&&own| own == token).count() {
            0 => logprob,
            times => logprob - penalty * (1 + times) as f64,
        };
        let drawn = penalised(tokens[end], draw.logprob);
        let mut listed = row.top.iter().map(|&(token, logprob)| penalised(token, logprob.into()));
        listed.any(|other| other > drawn + TIED_LOGPROBS)
    };
    let starts = [own.prompt.len(), end.saturating_sub(LLAMA_CPP_PENALTY_WINDOW)];
    let is_broken = starts.into_iter().all(|start| is_broken_with(&tokens[start..end]));
    rule(Symptom::Forbidden(Setting::Penalty), is_broken)
}

/// Two answers to one prompt.
fn of_pair(one: &Exchange, other: &Exchange, has_same_seed: bool) -> Option<Observation> {
    let (one, other) = (&one.generation, &other.generation);
    let parting = one.tokens.iter().zip(&other.tokens).position(|(a, b)| a != b);
    if has_same_seed {
        // Rows that differ by noise may well give another token.
        let is_broken = |step: usize| !one.rows[step].top.is_empty() && one.rows[step].top == other.rows[step].top;
        return Some(rule(Symptom::SeedIgnored, parting.is_some_and(is_broken)));
    }
    let shared = one.rows.iter().take(parting.unwrap_or(other.tokens.len()));
    let logprob: f32 = shared.filter_map(|row| row.actual?.exact()).sum();
    (!one.tokens.is_empty()).then(|| rule(Symptom::SharedRandomness, f64::from(logprob) < UNLIKELY_GENERATION))
}
