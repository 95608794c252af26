//! RoPE as what it comes to: an angle for each position and pair of dimensions, and a factor on the result.
//!
//! With base b and d dimensions, pair i turns by b^(-2i/d) for each position. Every kind of scaling then divides those
//! frequencies. For example, with a base of 10,000 and 4 dimensions they are 1 and 0.01, and linear scaling by 2 makes
//! them 0.5 and 0.005. Two checkpoints agree if the results do, whether they state them as keys or as tensors.

use std::collections::BTreeMap;
use std::f64::consts::TAU;

use super::outcome::Difference;

pub const FULL: &str = "full_attention";
pub const SLIDING: &str = "sliding_attention";
/// Frequencies are computed in fp32, from a power.
const SAME_FREQUENCY: f64 = 2e-5;
/// llama.cpp stops a pair from turning by dividing its frequency by 1e30.
const STANDING_STILL: f64 = 1e-25;

/// By the type of layer. It is empty for a model without RoPE.
pub type Ropes = BTreeMap<String, Rope>;

#[derive(Clone)]
pub struct Rope {
    pub base: f64,
    pub frequencies: Vec<f64>,
    /// LongRoPE's, for sequences past this length.
    pub long: Option<(Vec<f64>, f64)>,
    pub attention_factor: f64,
    /// With YaRN, DeepSeek scales the whole softmax by this setting.
    pub mscale_all_dim: f64,
    /// These two only name a difference. A kind of None stands for a tensor of factors.
    pub kind: Option<String>,
    pub factor: f64,
}

pub struct Yarn {
    pub factor: f64,
    pub original_context: f64,
    pub beta_fast: f64,
    pub beta_slow: f64,
    pub truncates: bool,
    /// How fully the fast pairs keep their frequencies.
    pub extrapolation: f64,
}

/// YaRN's factor on the attention.
pub fn mscale(factor: f64, weight: f64) -> f64 {
    1.0 + 0.1 * weight * factor.max(1.0).ln()
}

impl Rope {
    pub fn plain(base: f64, dimensions: usize) -> Self {
        let frequency = |pair| base.powf(-2.0 * pair as f64 / dimensions as f64);
        Self {
            base,
            frequencies: (0..dimensions.div_ceil(2)).map(frequency).collect(),
            long: None,
            attention_factor: 1.0,
            mscale_all_dim: 0.0,
            kind: Some("default".to_owned()),
            factor: 1.0,
        }
    }

    pub fn scale_linearly(&mut self, factor: f64) {
        self.factor = factor;
        for frequency in &mut self.frequencies {
            *frequency /= factor;
        }
    }

    /// A pair that has no factor gets NaN, which agrees with nothing.
    pub fn divided_by(&self, factors: &[f64]) -> Vec<f64> {
        let factor = |pair| factors.get(pair).copied().unwrap_or(f64::NAN);
        self.frequencies
            .iter()
            .enumerate()
            .map(|(pair, own)| own / factor(pair))
            .collect()
    }

    /// Pairs that turn often within the original context keep their frequency, and slow ones are scaled.
    pub fn scale_by_yarn(&mut self, yarn: &Yarn) {
        let pairs = self.frequencies.len() as f64;
        let pair_that_turns = |turns: f64| pairs * (yarn.original_context / (turns * TAU)).ln() / self.base.ln();
        let (mut low, mut high) = (pair_that_turns(yarn.beta_fast), pair_that_turns(yarn.beta_slow));
        if yarn.truncates {
            (low, high) = (low.floor(), high.ceil());
        }
        (low, high) = (low.max(0.0), high.min(2.0 * pairs - 1.0));
        self.factor = yarn.factor;
        for (pair, frequency) in self.frequencies.iter_mut().enumerate() {
            let ramp = ((pair as f64 - low) / (high - low).max(0.001)).clamp(0.0, 1.0);
            let kept = (1.0 - ramp) * yarn.extrapolation;
            *frequency *= kept + (1.0 - kept) / yarn.factor;
        }
    }

    /// Named by the first setting that explains it.
    pub fn difference(&self, other: &Self) -> Option<Difference> {
        let first_unlike = first_unlike(&self.frequencies, &other.frequencies);
        let (dimensions, other_dimensions) = (2 * self.frequencies.len(), 2 * other.frequencies.len());
        if dimensions != other_dimensions {
            let as_text = |count| format!("{count} rotated dimensions");
            return Some(Difference::new(
                "partial_rotary_factor",
                as_text(dimensions),
                as_text(other_dimensions),
            ));
        }
        let Some(pair) = first_unlike else {
            return self.long_difference(other).or(self.factor_difference(other));
        };
        let both_kinds = self.kind.as_deref().zip(other.kind.as_deref());
        Some(match both_kinds {
            _ if !close(self.base, other.base) => Difference::new("rope_theta", self.base, other.base),
            Some((own, others)) if own != others => Difference::new("rope_scaling.rope_type", own, others),
            Some(_) if !close(self.factor, other.factor) => {
                Difference::new("rope_scaling.factor", self.factor, other.factor)
            }
            _ => frequency_difference(pair, &self.frequencies, &other.frequencies),
        })
    }

    fn long_difference(&self, other: &Self) -> Option<Difference> {
        let (own, others) = (self.long_frequencies(), other.long_frequencies());
        if let Some(pair) = first_unlike(own, others) {
            return Some(Difference {
                name: "rope_scaling.long_factor".to_owned(),
                ..frequency_difference(pair, own, others)
            });
        }
        let (&(_, own), &(_, others)) = self.long.as_ref().zip(other.long.as_ref())?;
        (own != others).then(|| Difference::new("rope_scaling.original_max_position_embeddings", own, others))
    }

    fn long_frequencies(&self) -> &[f64] {
        self.long.as_ref().map_or(&self.frequencies, |(long, _)| long)
    }

    fn factor_difference(&self, other: &Self) -> Option<Difference> {
        let factors = [
            ("rope_scaling.mscale_all_dim", self.mscale_all_dim, other.mscale_all_dim),
            (
                "rope_scaling.attention_factor",
                self.attention_factor,
                other.attention_factor,
            ),
        ];
        let (name, own, others) = factors.into_iter().find(|&(_, own, others)| !close(own, others))?;
        Some(Difference::new(name, own, others))
    }
}

fn frequency_difference(pair: usize, own: &[f64], others: &[f64]) -> Difference {
    let as_text = |frequencies: &[f64]| format!("a frequency of {:.4e} for pair {pair}", frequencies[pair]);
    Difference::new("rope_scaling", as_text(own), as_text(others))
}

fn first_unlike(own: &[f64], others: &[f64]) -> Option<usize> {
    own.iter().zip(others).position(|(&own, &others)| !close(own, others))
}

fn close(one: f64, other: f64) -> bool {
    one.to_bits() == other.to_bits()
        || (one - other).abs() <= SAME_FREQUENCY * one.abs().min(other.abs()) + STANDING_STILL
}
