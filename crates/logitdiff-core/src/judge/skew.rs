//! Did the engine that sampled some tokens use the same distribution as the model that scores them again?
//!
//! Each token has a logprob from the **sampler** and one from the **rescorer**. Let d be the rescorer's minus the
//! sampler's. If the token was drawn from the sampler's distribution p, and the rescorer's is q, then the mean of e^d
//! is Σ p × q/p = 1 however noisy the two are, and the mean of d is about minus half its variance. So these tests need
//! no estimate of the noise. Greedy decoding, and logprobs from before top-p on both sides, move those means by about
//! the variance too. A temperature or a truncation on one side only moves them by far more, and that is a **skew**.
//!
//! ```text
//! limit = 0.01 + variance of d + t × √(variance of d / (n / 3))         for n tokens, in nats
//!
//! fail if   |ln(mean of e^d)|  >  limit,    or if among the likely tokens   |mean of d|  >  their limit
//! ```
//!
//! The 0.01 is for rounding, t is Student's quantile for 0.05%, and the 3 counts three neighbours as one observation.
//! Near-certain tokens are left out, since their logprobs hardly move. So are outliers, which would swamp a mean.
//!
//! For example, a sampler renormalises after top-p 0.9, so that d is ln 0.9 = -0.105, with noise of ± 0.05. For 300
//! tokens the limit is 0.01 + 0.0025 + 3.33 × 0.005 = 0.029. The mean of e^d is 0.90, whose logarithm is -0.104, so the
//! run fails.
//!
//! The cause is then told from how rare tokens move beside likely ones. A truncation raises all the tokens that it
//! keeps alike, as in the example. A temperature takes from rare tokens what it gives to likely ones.

use crate::limits;
use crate::stats::{self, Moments};

/// One token's logprob on each side.
#[derive(Debug, Clone, Copy)]
pub struct Logprobs {
    pub sampler: f32,
    pub rescorer: f32,
}

impl Logprobs {
    /// d, in nats.
    pub fn difference(self) -> f32 {
        self.rescorer - self.sampler
    }

    /// How unlikely the token is: minus the mean of its two logprobs. Sorting tokens by one side alone would bias d, by
    /// regression to the mean.
    pub fn surprise(self) -> f32 {
        -(self.rescorer + self.sampler) / 2.0
    }

    /// Whether it can show an error: it is finite and not near-certain. A near-certain token's logprob hardly moves,
    /// however wrong its logit is.
    pub fn is_informative(self) -> bool {
        (limits::NEAR_CERTAIN_REST..f32::INFINITY).contains(&self.surprise())
    }
}

/// What the tests saw, whether or not they object.
#[derive(Debug, Clone, Copy)]
pub struct Skew {
    /// The mean of e^d over all tokens. It estimates the rescorer's probability on the tokens that the sampler can
    /// draw.
    pub mass: f32,
    /// The mean of d among likely tokens, where there are enough.
    pub likely: Option<f32>,
    /// The mean of d among rare tokens, where there are enough.
    pub rare: Option<f32>,
    /// The limit of the first test. It is about the least share of the probability that a truncation must cut to fail.
    pub least_loss: f32,
    /// None where both tests pass.
    pub fault: Option<SkewCause>,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum SkewCause {
    /// One side applies a temperature that the other is `lacking`. Its value is None where too few tokens show it.
    Temperature { lacking: Skewed, value: Option<f32> },
    /// This side has put all its probability on its likeliest tokens, as top-p and top-k do.
    Truncation(Skewed),
    /// The sides differ so widely that no setting explains it.
    Unknown,
}

/// One of the two sides.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Skewed {
    Sampler,
    Rescorer,
}

/// The running moments of d and of e^d in each group of tokens.
#[derive(Default)]
struct Groups {
    /// Of every token with a finite d.
    all_differences: Moments,
    all_ratios: Moments,
    /// Of the informative tokens that are no outliers.
    tested_differences: Moments,
    tested_ratios: Moments,
    /// d of the likely ones among those.
    likely: Moments,
    /// d of the rare tokens. Outliers count here, since a temperature moves rare tokens far.
    rare: Moments,
    /// How many informative tokens are outliers.
    outliers: usize,
}

impl Groups {
    fn add(&mut self, token: Logprobs) {
        if !token.difference().is_finite() {
            return;
        }
        let largest = limits::UNRELATED_NATS;
        let difference = token.difference().clamp(-largest, largest);
        let ratio = difference.exp();
        self.all_differences.add(difference);
        self.all_ratios.add(ratio);
        if !token.is_informative() {
            return;
        }
        if token.surprise() > limits::RARE_SURPRISE {
            self.rare.add(difference);
        }
        if difference.abs() > limits::WILD_NATS {
            self.outliers += 1;
            return;
        }
        self.tested_differences.add(difference);
        self.tested_ratios.add(ratio);
        if token.surprise() < limits::LIKELY_SURPRISE {
            self.likely.add(difference);
        }
    }

    /// The likely tokens' mean d, if it is past its limit. Only they are tested, because among unlikely tokens greedy
    /// decoding picks the winner of near ties, which biases d in a correct run.
    fn shift_of_likely(&self) -> Option<f32> {
        let shift = self.likely.mean();
        (shift.abs() > limit(self.likely)?).then_some(shift)
    }

    /// Whether there are many outliers, and no shift that the likely tokens share. That is a gross bug, not a setting.
    fn is_erratic(&self) -> bool {
        let outlier_share = self.outliers as f32 / (self.outliers + self.tested_differences.count) as f32;
        let least_shift = limits::CONSISTENT_SHIFT_DEVIATIONS * self.likely.variance().sqrt();
        let shifts_consistently = self.likely.mean().abs() > least_shift;
        outlier_share > limits::MOST_WILD_SHARE && !shifts_consistently
    }
}

/// Runs both tests. None where too few tokens are informative.
pub fn test_sampled(tokens: impl Iterator<Item = Logprobs> + Clone) -> Option<Skew> {
    let mut groups = Groups::default();
    for token in tokens.clone() {
        groups.add(token);
    }
    let least_loss = limit(groups.tested_differences)?;
    let mass_differs = groups.tested_ratios.mean().ln().abs() > least_loss;
    let fault = if mass_differs || groups.shift_of_likely().is_some() {
        Some(cause(&groups, tokens))
    } else {
        None
    };
    Some(Skew {
        mass: groups.all_ratios.mean(),
        likely: mean_if_enough(groups.likely),
        rare: mean_if_enough(groups.rare),
        least_loss,
        fault,
    })
}

/// The limit in the formula above. None where there are too few tokens.
fn limit(differences: Moments) -> Option<f32> {
    if differences.count < limits::FEW_POSITIONS {
        return None;
    }
    let count = differences.count as f32;
    let independent = count / limits::CORRELATED_POSITIONS;
    let standard_error = (differences.variance() / independent).sqrt();
    let margin = stats::student(limits::MARGINS.fail, count - 1.0) * standard_error;
    Some(limits::OFFSET_ROOM + differences.variance() + margin)
}

fn mean_if_enough(group: Moments) -> Option<f32> {
    (group.count >= limits::FEW_POSITIONS).then_some(group.mean())
}

/// The setting that explains a failed test.
fn cause(groups: &Groups, tokens: impl Iterator<Item = Logprobs>) -> SkewCause {
    if groups.is_erratic() {
        return SkewCause::Unknown;
    }
    if let Some(likely_shift) = groups.shift_of_likely() {
        let is_temperature = match mean_if_enough(groups.rare) {
            Some(rare_shift) => rare_shift / likely_shift < limits::RARE_OVER_LIKELY,
            // With no rare tokens to tell, a sampler that is surer than the rescorer is taken to truncate.
            None => likely_shift > 0.0,
        };
        if is_temperature {
            return temperature(groups, likely_shift, tokens);
        }
    }
    if groups.tested_ratios.mean() < 1.0 {
        SkewCause::Truncation(Skewed::Sampler)
    } else {
        SkewCause::Truncation(Skewed::Rescorer)
    }
}

/// Which side lacks the temperature, and its value.
fn temperature(groups: &Groups, likely_shift: f32, tokens: impl Iterator<Item = Logprobs>) -> SkewCause {
    // The side with the larger logits gives likely tokens more.
    let sharper = if likely_shift > 0.0 {
        Skewed::Rescorer
    } else {
        Skewed::Sampler
    };
    // On average, tokens are likelier under the distribution that they were drawn from than under any other. So if the
    // rescorer finds them likelier, the sampler drew with the temperature but reported logprobs without it.
    let lacking = if groups.all_differences.mean() > 0.0 {
        Skewed::Sampler
    } else {
        Skewed::Rescorer
    };
    // A temperature divides the logits of the side that has it.
    let factor = logit_factor(tokens, sharper);
    let value = if lacking == sharper {
        factor
    } else {
        factor.map(f32::recip)
    };
    SkewCause::Temperature { lacking, value }
}

/// How many times the other side's logits the sharper side's are.
///
/// For a token with one rival, the log odds are the gap between two logits, so they are multiplied by just that factor.
/// Those of a likely token with several rivals are multiplied by more. So the factor is a low quantile of the ratios.
fn logit_factor(tokens: impl Iterator<Item = Logprobs>, sharper: Skewed) -> Option<f32> {
    let mut ratios = Vec::new();
    for token in tokens {
        let (sharp, flat) = match sharper {
            Skewed::Sampler => (token.sampler, token.rescorer),
            Skewed::Rescorer => (token.rescorer, token.sampler),
        };
        if limits::CONFIDENT_LOG_ODDS.contains(&log_odds(flat)) {
            ratios.push(log_odds(sharp) / log_odds(flat));
        }
    }
    if ratios.len() < limits::FEW_POSITIONS {
        return None;
    }
    let factor = stats::quantile(ratios, limits::ONE_RIVAL_QUANTILE)?;
    (1.0..f32::INFINITY).contains(&factor).then_some(factor)
}

/// ln(p / (1 − p)), from ln p.
fn log_odds(logprob: f32) -> f32 {
    let rest = -logprob.min(0.0).exp_m1();
    logprob - rest.ln()
}
