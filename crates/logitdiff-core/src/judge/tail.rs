//! How large can the largest of many noise values get by chance?
//!
//! The values are logarithms, such as those of the ratio of error to noise at each position. We fit an exponential
//! distribution to the largest of them. For the ratios themselves that is a power law, whose tail is heavier than that
//! of real noise, so the answer errs towards passing a correct run.
//!
//! ```text
//! threshold = the largest value that is not fitted
//! decay     = mean of  i × (the gap between the i-th largest value and the next),  over the k fitted values
//! reach     = threshold + decay × k × ((m / chance)^(1/k) − 1)          m = the number of values over the threshold
//! ```
//!
//! The **decay** is the mean excess over the threshold (Hill's estimator). The **reach** is the value that a new set of
//! as many values exceeds, anywhere, only with the given chance. If the decay were known exactly, the reach would be
//! threshold + decay × ln(m / chance). The form above tends to that for large k, and is wider for small k, where the
//! decay is uncertain.
//!
//! For example, of 64 values the largest 8 are fitted, so k = m = 8. The ninth largest is 0.5 and the decay is 0.2. For
//! a chance of 0.001 the reach is 0.5 + 0.2 × 8 × (8000^(1/8) − 1) = 3.82, which is a ratio of 46. A decay that was
//! known exactly would give 2.30, a ratio of 10.
//!
//! The very largest values can be skipped, where they are the suspects that the reach is to judge. They then count in m
//! and in the ranks i, but their sizes do not enter the fit.

use crate::{limits, stats};

/// The reach of `log_sizes` for this chance, without the `skipped` largest. None where there are too few to fit.
pub fn tail_reach(log_sizes: Vec<f32>, skipped: usize, chance: f32) -> Option<f32> {
    Tails::fit(log_sizes, skipped).reach(chance)
}

/// Up to two fits to the same values: one to the largest eighth, and one to the largest fortieth. A tail may grow
/// heavier further out, which only the second shows.
pub struct Tails(Vec<Tail>);

impl Tails {
    pub fn fit(mut values: Vec<f32>, skipped: usize) -> Self {
        let count = values.len();
        let length = (count / limits::TAIL_ONE_IN).clamp(limits::SHORTEST_TAIL, limits::LONGEST_TAIL);
        let far_length = (count / limits::FAR_TAIL_ONE_IN).clamp(limits::SHORTEST_FAR_TAIL, limits::LONGEST_TAIL);
        let mut tails = Vec::new();
        tails.extend(Tail::fit(&mut values, skipped, length));
        if far_length < length {
            tails.extend(Tail::fit(&mut values, skipped, far_length));
        }
        Self(tails)
    }

    /// The further reach of the two fits. None where there were too few values for any.
    pub fn reach(&self, chance: f32) -> Option<f32> {
        stats::max(self.0.iter().map(|tail| tail.reach(chance)))
    }
}

struct Tail {
    threshold: f32,
    /// m: how many values lie over the threshold, with the skipped ones.
    above: f32,
    /// k: how many of those were fitted.
    fitted: f32,
    decay: f32,
}

impl Tail {
    /// Fits the `length` largest values after the `skipped` largest, but no more than half. It reorders `values`.
    fn fit(values: &mut [f32], skipped: usize, length: usize) -> Option<Self> {
        let fitted = length.min(values.len().saturating_sub(skipped) / 2);
        if fitted < limits::FEWEST_TAIL_VALUES {
            return None;
        }
        // Only the values down to the threshold need to be in order.
        let above = skipped + fitted;
        values.select_nth_unstable_by(above, largest_first);
        values[..above].sort_unstable_by(largest_first);

        // In an exponential tail, the gap under the i-th largest value is on average the decay over i. So each gap
        // times its rank is one estimate of the decay.
        let mut estimates = Vec::with_capacity(fitted);
        for index in skipped..above {
            let gap = values[index] - values[index + 1];
            estimates.push((index + 1) as f32 * gap);
        }
        Some(Self {
            threshold: values[above],
            above: above as f32,
            fitted: fitted as f32,
            decay: stats::mean(estimates)?,
        })
    }

    fn reach(&self, chance: f32) -> f32 {
        self.threshold + self.decay * self.fitted * ((self.above / chance).powf(self.fitted.recip()) - 1.0)
    }
}

fn largest_first(a: &f32, b: &f32) -> std::cmp::Ordering {
    b.total_cmp(a)
}
