//! A toy model that copies, as real ones do, and the noise of real GPUs.

use std::hash::{DefaultHasher, Hash, Hasher};

use fastrand::Rng;
use logitdiff_core::internal::stats;

pub const VOCABULARY: u32 = 2000;
/// The tokens that have any probability at a position.
const CANDIDATES: usize = 30;
const COPIED_LOGIT: f32 = 5.0;

/// Tokens with their logits or logprobs.
pub type Row = Vec<(u32, f32)>;

/// The median, the 90th and 99th percentiles, and the largest.
pub type Quantiles = [f32; 4];
pub const SHARES: Quantiles = [0.5, 0.9, 0.99, 1.0];

/// How far the actual token's logprobs differ between two correct runs on GPUs, as |d| / (1 - p). They are of Megatron's
/// and TGI's recorded pairs, over the tokens with p under 0.8 that differ at all.
pub const FIELD: [(&str, Quantiles); 6] = [
    ("DeepSeek 16B, a mixture", [0.037, 0.122, 0.299, 0.642]),
    ("gpt-oss 20B, a mixture", [0.128, 1.931, 2.666, 2.679]),
    ("Mixtral, a mixture", [0.004, 0.011, 0.014, 0.015]),
    ("Minitron 0.5B", [0.032, 0.464, 2.685, 8.073]),
    ("a Mamba hybrid of 2B", [0.021, 1.428, 5.722, 10.711]),
    ("Gemma 2", [0.060, 0.250, 0.250, 0.250]),
];

/// The sizes by which one run's rows are disturbed.
#[derive(Clone, Copy)]
pub struct Noise(Quantiles);

pub fn hashed(value: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
}

/// After the last of `tokens`. If its last three came before, the token that followed them then is by far the likeliest.
pub fn logits(tokens: &[u32]) -> Row {
    let end = &tokens[tokens.len().saturating_sub(3)..];
    let first = (hashed(end) % u64::from(VOCABULARY)) as u32;
    let mut row: Row = (0..CANDIDATES)
        .map(|rank| ((first + 61 * rank as u32) % VOCABULARY, -0.9 * (1.0 + rank as f32).ln()))
        .collect();
    let is_like_the_end = |window: &&[u32]| window[0] == end[0] && window.starts_with(end);
    if let Some(earlier) = tokens.windows(end.len() + 1).find(is_like_the_end) {
        let copied = earlier[end.len()];
        row.retain(|&(token, _)| token != copied);
        row.push((copied, COPIED_LOGIT));
    }
    row
}

/// Moves each logit up or down by `size`.
pub fn disturb(row: &mut Row, size: f32, random: &mut Rng) {
    for (_, logit) in row {
        *logit += if random.bool() { size } else { -size };
    }
}

/// The best first.
pub fn normalised(mut row: Row) -> Row {
    row.sort_by(|one, other| other.1.total_cmp(&one.1));
    let best = row[0].1;
    let total = row.iter().map(|(_, logit)| (logit - best).exp()).sum::<f32>().ln() + best;
    row.into_iter().map(|(token, logit)| (token, logit - total)).collect()
}

impl Noise {
    /// So that two runs differ by `wanted`. A row's own size is heavier in the tail than the difference that it gives one
    /// token, so it is found by trying.
    pub fn fitted_to(wanted: Quantiles) -> Self {
        let mut noise = Self(wanted);
        for _ in 0..12 {
            let differences = noise.differences();
            for knot in 0..3 {
                noise.0[knot] *=
                    (wanted[knot] / stats::quantile(differences.iter().copied(), SHARES[knot]).unwrap()).sqrt();
            }
        }
        noise
    }

    fn differences(self) -> Vec<f32> {
        let mut random = Rng::with_seed(0);
        let difference = |_| {
            let [one, other] = [(); 2].map(|()| {
                let mut row = logits(&[0]);
                disturb(&mut row, self.size(random.f32()), &mut random);
                normalised(row)
            });
            difference_of(&one, &other, logits(&[0])[random.usize(..3)].0)
        };
        (0..4000).filter_map(difference).collect()
    }

    /// For a `rank` that is drawn evenly from 0 to 1. Two runs differ by about the larger of their sizes.
    pub fn size(self, rank: f32) -> f32 {
        let share = rank * rank;
        let above = SHARES.iter().position(|&own| own > share).unwrap_or(3);
        let (low_share, low) = above
            .checked_sub(1)
            .map_or((0.0, self.0[0] / 10.0), |knot| (SHARES[knot], self.0[knot]));
        low * (self.0[above] / low).powf((share - low_share) / (SHARES[above] - low_share))
    }
}

/// As in `FIELD`.
pub fn difference_of(one: &Row, other: &Row, token: u32) -> Option<f32> {
    let [logprob, again] = [one, other].map(|row| row.iter().find(|&&(own, _)| own == token).unwrap().1);
    (logprob < -0.2).then(|| (logprob - again).abs() / (1.0 - logprob.exp()))
}
