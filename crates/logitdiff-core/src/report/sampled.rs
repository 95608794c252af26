//! What the tests of sampled tokens found, in words that suit a comparison and an RL batch alike.

use crate::explain::Pattern;
use crate::judge::{Skew, SkewCause, Skewed};
use crate::wording::number;

pub struct SkewWords {
    pub pattern: Pattern,
    pub summary: String,
    pub evidence: String,
    pub look_at: &'static str,
    pub side: Option<&'static str>,
    pub temperature: Option<f32>,
    /// The share of the probability that a truncation keeps.
    pub mass: Option<f32>,
}

/// `name` says what each side is called.
pub fn skew_in_words(cause: SkewCause, skew: &Skew, name: impl Fn(Skewed) -> &'static str) -> SkewWords {
    let (rescorer, sampler) = (name(Skewed::Rescorer), name(Skewed::Sampler));
    let mut means = Vec::new();
    for (mean, band) in [(skew.likely, "likely"), (skew.rare, "rare")] {
        if let Some(mean) = mean {
            means.push(format!("{mean:+.2} for {band} tokens"));
        }
    }
    let means = format!(
        "On average, the {rescorer}'s logprob minus the {sampler}'s is {}.",
        means.join(" and ")
    );
    let ratio = format!(
        "On average, the {rescorer} gives a sampled token {} times the {sampler}'s probability",
        number(skew.mass)
    );
    let unknown = SkewWords {
        pattern: Pattern::Uniform,
        summary: "the two sides are different distributions".to_owned(),
        evidence: format!("{ratio}, and neither a temperature nor top-p or top-k explains the difference."),
        look_at: "the weights and the model's code on each side. `logitdiff compare` on whole rows says more",
        side: None,
        temperature: None,
        mass: None,
    };
    match cause {
        SkewCause::Unknown => unknown,
        SkewCause::Temperature { lacking, value } => {
            let which = match value {
                Some(value) => format!("a temperature of about {value:.2}"),
                None => "the temperature".to_owned(),
            };
            SkewWords {
                pattern: Pattern::Scaled,
                summary: format!("the {}'s logprobs lack {which}", name(lacking)),
                evidence: means,
                look_at: match lacking {
                    Skewed::Sampler => {
                        "whether the engine returns logprobs from before the temperature, as vLLM's logprobs_mode does by default"
                    }
                    Skewed::Rescorer => {
                        "whether the logits are divided by the sampler's temperature when the tokens are scored"
                    }
                },
                side: Some(name(lacking)),
                temperature: value,
                ..unknown
            }
        }
        SkewCause::Truncation(side) => {
            let mass = if side == Skewed::Sampler {
                skew.mass
            } else {
                skew.mass.recip()
            };
            SkewWords {
                pattern: Pattern::Truncated,
                summary: format!(
                    "the {}'s logprobs are taken after top-p or top-k, which keeps {:.0}% of the probability",
                    name(side),
                    100.0 * mass
                ),
                evidence: format!("{ratio}. With noise alone, however large, that factor is 1."),
                look_at: "top_p, top_k and min_p. Turn them off, or apply the same cut on both sides",
                side: Some(name(side)),
                mass: Some(mass),
                ..unknown
            }
        }
    }
}
