//! The tests that only sampled tokens allow. They need no floor.
//!
//! Let d be the scorer's logprob minus the sampler's. If a token was drawn from the sampler's distribution, the mean of
//! exp(d) is 1 whatever the noise, and the mean of d is minus half its variance. Greedy decoding, and logprobs from
//! before top-p on both sides, move those means by about the variance too. A temperature or a truncation on one side
//! moves them by far more.

use crate::limits;
use crate::stats::{self, Moments};

/// One token's logprob on each side.
#[derive(Debug, Clone, Copy)]
pub struct Logprobs {
    pub sampler: f32,
    pub scorer: f32,
}

impl Logprobs {
    pub fn difference(self) -> f32 {
        self.scorer - self.sampler
    }

    /// Minus their mean. Sorting tokens by one side alone would give the other a bias, by regression to the mean.
    pub fn surprise(self) -> f32 {
        -(self.scorer + self.sampler) / 2.0
    }

    /// A near-certain token's logprob hardly moves, however wrong its logit is. Nor does one that is not finite tell.
    pub fn is_informative(self) -> bool {
        (limits::NEAR_CERTAIN_REST..f32::INFINITY).contains(&self.surprise())
    }
}

/// What the tests saw, whether or not they object.
#[derive(Debug, Clone, Copy)]
pub struct Skew {
    /// The mean of exp(d) over all tokens.
    pub mass: f32,
    /// The means of d among likely tokens, and among rare ones.
    pub likely: Option<f32>,
    pub rare: Option<f32>,
    /// The least share of the probability that a truncation must take to fail.
    pub least_loss: f32,
    pub fault: Option<SkewCause>,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum SkewCause {
    /// The value is missing where too few tokens are likely enough to show it.
    Temperature { lacking: Skewed, value: Option<f32> },
    /// That side's probability is all on its likeliest tokens.
    Truncation(Skewed),
    /// The sides differ so widely that no setting explains it.
    Unknown,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Skewed {
    Sampler,
    Scorer,
}

/// Of the telling tokens. Wild ones are only counted, since a heavy tail would drown any mean.
#[derive(Default)]
struct Sums {
    differences: Moments,
    ratios: Moments,
    likely: Moments,
    wild: usize,
    /// The wild ones too, as a temperature moves rare tokens far.
    rare: Moments,
    /// These two are of all tokens.
    all_differences: Moments,
    all_ratios: Moments,
}

impl Sums {
    fn of(tokens: impl Iterator<Item = Logprobs>) -> Self {
        let mut sums = Self::default();
        for token in tokens.filter(|token| token.difference().is_finite()) {
            let difference = token
                .difference()
                .clamp(-limits::UNRELATED_NATS, limits::UNRELATED_NATS);
            let ratio = difference.exp();
            sums.all_differences.add(difference);
            sums.all_ratios.add(ratio);
            if !token.is_informative() {
                continue;
            }
            if token.surprise() > limits::RARE_SURPRISE {
                sums.rare.add(difference);
            }
            if difference.abs() > limits::WILD_NATS {
                sums.wild += 1;
                continue;
            }
            sums.differences.add(difference);
            sums.ratios.add(ratio);
            if token.surprise() < limits::LIKELY_SURPRISE {
                sums.likely.add(difference);
            }
        }
        sums
    }
}

/// None where too few tokens tell.
pub fn test_sampled(tokens: impl Iterator<Item = Logprobs> + Clone) -> Option<Skew> {
    let sums = Sums::of(tokens.clone());
    let least_loss = limit(sums.differences)?;
    let loses_mass = sums.ratios.mean().ln().abs() > least_loss;
    // Only among likely tokens has greedy decoding no near ties to choose between.
    let leans = limit(sums.likely).is_some_and(|limit| sums.likely.mean().abs() > limit);
    let mean = |band: Moments| (band.count >= limits::FEW_POSITIONS).then(|| band.mean());
    let mut skew = Skew {
        mass: sums.all_ratios.mean(),
        likely: mean(sums.likely),
        rare: mean(sums.rare),
        least_loss,
        fault: None,
    };
    if loses_mass || leans {
        skew.fault = Some(cause(&sums, &skew, leans, tokens));
    }
    Some(skew)
}

/// How far from 0 the mean of these differences may be.
fn limit(differences: Moments) -> Option<f32> {
    let count = Some(differences.count).filter(|&count| count >= limits::FEW_POSITIONS)? as f32;
    let independent = count / limits::CORRELATED_POSITIONS;
    let by_chance = stats::student(limits::MARGINS.fail, count - 1.0) * (differences.variance() / independent).sqrt();
    Some(limits::OFFSET_ROOM + differences.variance() + by_chance)
}

fn cause(sums: &Sums, skew: &Skew, leans: bool, tokens: impl Iterator<Item = Logprobs>) -> SkewCause {
    let wild_share = sums.wild as f32 / (sums.wild + sums.differences.count) as f32;
    let is_orderly = sums.likely.mean().abs() > limits::CONSISTENT_SHIFT_DEVIATIONS * sums.likely.variance().sqrt();
    if wild_share > limits::MOST_WILD_SHARE && !is_orderly {
        return SkewCause::Unknown;
    }
    // A temperature takes from rare tokens what it gives to likely ones. A truncation lifts all that it keeps.
    let likely = skew.likely.filter(|_| leans);
    let is_temperature = |likely: &f32| {
        skew.rare
            .map_or(*likely > 0.0, |rare| rare / likely < limits::RARE_OVER_LIKELY)
    };
    let Some(likely) = likely.filter(is_temperature) else {
        return SkewCause::Truncation(if sums.ratios.mean() < 1.0 {
            Skewed::Sampler
        } else {
            Skewed::Scorer
        });
    };
    let sharper = if likely > 0.0 { Skewed::Scorer } else { Skewed::Sampler };
    // On average, tokens are likelier under the distribution that they were drawn from than under any other.
    let lacking = if sums.all_differences.mean() > 0.0 {
        Skewed::Sampler
    } else {
        Skewed::Scorer
    };
    let value = sharpening(tokens, sharper).map(|factor| if lacking == sharper { factor } else { factor.recip() });
    SkewCause::Temperature { lacking, value }
}

/// The factor on one side's logits. It multiplies the log odds of a token that has one rival, and those of a likely
/// token with several rivals by more, so it is the low end of the ratios of log odds.
fn sharpening(tokens: impl Iterator<Item = Logprobs>, sharper: Skewed) -> Option<f32> {
    let log_odds = |logprob: f32| logprob - (-logprob.min(0.0).exp_m1()).ln();
    let mut ratios = Vec::new();
    for Logprobs { sampler, scorer } in tokens {
        let (sharp, flat) = if sharper == Skewed::Sampler {
            (sampler, scorer)
        } else {
            (scorer, sampler)
        };
        if limits::CONFIDENT_LOG_ODDS.contains(&log_odds(flat)) {
            ratios.push(log_odds(sharp) / log_odds(flat));
        }
    }
    if ratios.len() < limits::FEW_POSITIONS {
        return None;
    }
    stats::quantile(ratios, limits::ONE_RIVAL_QUANTILE).filter(|factor| (1.0..f32::INFINITY).contains(factor))
}
