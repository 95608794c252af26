//! How far the tail of some noise reaches, by a fit to its largest values.

use crate::{limits, stats};

/// The logarithm of a size that noise like `log_sizes` exceeds with this chance, among as many values. The `skipped`
/// largest are on trial, and are left out. None where there are too few to fit.
pub fn tail_reach(log_sizes: Vec<f32>, skipped: usize, chance: f32) -> Option<f32> {
    stats::max(fit_tails(log_sizes, skipped).iter().map(|tail| tail.reach(chance)))
}

/// A tail may grow heavier further out, which only a second fit, to its end, shows.
pub fn fit_tails(mut values: Vec<f32>, skipped: usize) -> Vec<Tail> {
    let length = (values.len() / limits::TAIL_ONE_IN).clamp(limits::SHORTEST_TAIL, limits::LONGEST_TAIL);
    let far_length = (values.len() / limits::FAR_TAIL_ONE_IN).clamp(limits::SHORTEST_FAR_TAIL, limits::LONGEST_TAIL);
    let mut tails = Vec::from_iter(Tail::fit(&mut values, skipped, length));
    if far_length < length {
        tails.extend(Tail::fit(&mut values, skipped, far_length));
    }
    tails
}

/// An exponential tail of log ratios, which is a power law of the ratios: heavier than real noise, so on the safe side.
pub struct Tail {
    threshold: f32,
    /// How many values lie above the threshold, and how many of those were fitted.
    above: f32,
    fitted: f32,
    decay: f32,
}

impl Tail {
    /// Fits the `length` largest values after the `skipped` largest. It reorders `values`.
    fn fit(values: &mut [f32], skipped: usize, length: usize) -> Option<Self> {
        let fitted = length.min(values.len().saturating_sub(skipped) / 2);
        if fitted < limits::FEWEST_TAIL_VALUES {
            return None;
        }
        let above = skipped + fitted;
        values.select_nth_unstable_by(above, |a, b| b.total_cmp(a));
        values[..above].sort_unstable_by(|a, b| b.total_cmp(a));
        // In an exponential tail, the gap under the i-th largest value is on average the decay over i.
        let decay = stats::mean((skipped..above).map(|rank| (rank + 1) as f32 * (values[rank] - values[rank + 1])))?;
        Some(Self {
            threshold: values[above],
            above: above as f32,
            fitted: fitted as f32,
            decay,
        })
    }

    /// The value that as many new ones exceed with this chance, allowing for the doubt in the fitted decay.
    pub fn reach(&self, chance: f32) -> f32 {
        self.threshold + self.decay * self.fitted * ((self.above / chance).powf(self.fitted.recip()) - 1.0)
    }
}
