//! Small textbook statistics. Values are f32, and sums are kept in f64. A function returns None where it has no values.

use std::ops::Range;

pub fn mean(values: impl IntoIterator<Item = f32>) -> Option<f32> {
    let tally = Tally::from_iter(values);
    (tally.count > 0).then_some(tally.mean())
}

/// The root mean square.
pub fn rms(values: impl IntoIterator<Item = f32>) -> Option<f32> {
    mean(values.into_iter().map(|value| value * value)).map(f32::sqrt)
}

/// The standard deviation: the RMS about the mean.
pub fn deviation(values: impl IntoIterator<Item = f32> + Clone) -> Option<f32> {
    let centre = mean(values.clone())?;
    rms(values.into_iter().map(|value| value - centre))
}

pub fn max(values: impl IntoIterator<Item = f32>) -> Option<f32> {
    values.into_iter().reduce(f32::max)
}

pub fn median(values: impl IntoIterator<Item = f32>) -> Option<f32> {
    quantile(values, 0.5)
}

/// The median, and the median absolute deviation about it. For 1, 2, 4 and 9 they are 3 and 1.5.
pub fn median_and_scatter(values: &[f32]) -> Option<(f32, f32)> {
    let centre = median(values.iter().copied())?;
    let scatter = median(values.iter().map(|value| (value - centre).abs()))?;
    Some((centre, scatter))
}

/// The value under which this share of the values lie. It is interpolated between the two nearest, as numpy does.
pub fn quantile(values: impl IntoIterator<Item = f32>, share: f32) -> Option<f32> {
    let mut values: Vec<f32> = values.into_iter().collect();
    let rank = values.len().checked_sub(1)? as f64 * f64::from(share);
    let (_, &mut below, larger) = values.select_nth_unstable_by(rank as usize, f32::total_cmp);
    let above = larger.iter().copied().reduce(f32::min).unwrap_or(below);
    if above > below {
        Some(below + (above - below) * rank.fract() as f32)
    } else {
        Some(below)
    }
}

/// The slope of the least-squares line through `(x, y)` pairs, or 0 where x does not vary.
pub fn slope(pairs: impl Iterator<Item = (f32, f32)> + Clone) -> f32 {
    let (mut xs, mut ys) = (Tally::default(), Tally::default());
    for (x, y) in pairs.clone() {
        xs.add(x);
        ys.add(y);
    }
    let (mean_x, mean_y) = (xs.mean(), ys.mean());
    let (mut products, mut squares) = (0.0, 0.0);
    for (x, y) in pairs {
        let distance = f64::from(x - mean_x);
        products += distance * f64::from(y - mean_y);
        squares += distance * distance;
    }
    if squares > 0.0 {
        (products / squares) as f32
    } else {
        0.0
    }
}

/// The indices of the consecutive values with the largest sum, and that sum, if any is positive (Kadane's algorithm).
/// For -1, 2, -1, 3, -5 they are 1..4, with a sum of 4.
pub fn best_stretch(values: impl IntoIterator<Item = f32>) -> Option<(Range<usize>, f32)> {
    let (mut best, mut best_sum) = (None, 0.0);
    let (mut start, mut sum) = (0, 0.0);
    for (index, value) in values.into_iter().enumerate() {
        if sum <= 0.0 {
            (start, sum) = (index, 0.0);
        }
        sum += value;
        if sum > best_sum {
            (best, best_sum) = (Some(start..index + 1), sum);
        }
    }
    Some((best?, best_sum))
}

/// A running mean.
#[derive(Clone, Copy, Default)]
pub struct Tally {
    pub sum: f64,
    pub count: usize,
}

impl Tally {
    pub fn add(&mut self, value: f32) {
        self.sum += f64::from(value);
        self.count += 1;
    }

    /// All of `tallies` together.
    pub fn of(tallies: &[Self]) -> Self {
        Self {
            sum: tallies.iter().map(|tally| tally.sum).sum(),
            count: tallies.iter().map(|tally| tally.count).sum(),
        }
    }

    /// NaN where it is empty.
    pub fn mean(self) -> f32 {
        (self.sum / self.count as f64) as f32
    }
}

impl Extend<f32> for Tally {
    fn extend<Values: IntoIterator<Item = f32>>(&mut self, values: Values) {
        values.into_iter().for_each(|value| self.add(value));
    }
}

impl FromIterator<f32> for Tally {
    fn from_iter<Values: IntoIterator<Item = f32>>(values: Values) -> Self {
        let mut tally = Self::default();
        tally.extend(values);
        tally
    }
}

/// A cut of a series into a lower start and a higher end.
#[derive(Clone, Copy)]
pub struct Split {
    /// The index at which the higher part starts.
    pub index: usize,
    /// The root of the sum of squares that it explains: rise × √(n₁ n₂ / (n₁ + n₂)), for parts of n₁ and n₂ values.
    pub gain: f64,
}

/// The step up that fits a series best, by least squares. Each column holds the values at one index.
pub fn best_split(columns: &[Tally]) -> Option<Split> {
    let total = Tally::of(columns);
    let (mut sum_before, mut count_before) = (0.0, 0.0);
    let mut best: Option<Split> = None;
    for index in 1..columns.len() {
        sum_before += columns[index - 1].sum;
        count_before += columns[index - 1].count as f64;
        let count_after = total.count as f64 - count_before;
        let rise = (total.sum - sum_before) / count_after - sum_before / count_before;
        let gain = rise * (count_before * count_after / total.count as f64).sqrt();
        // An empty side makes it NaN, which is no gain.
        if gain > 0.0 && best.is_none_or(|best| gain >= best.gain) {
            best = Some(Split { index, gain });
        }
    }
    best
}

/// A running mean and variance.
#[derive(Clone, Copy, Default)]
pub struct Moments {
    pub count: usize,
    sum: f64,
    squares: f64,
}

impl Moments {
    pub fn add(&mut self, value: f32) {
        let value = f64::from(value);
        self.count += 1;
        self.sum += value;
        self.squares += value * value;
    }

    pub fn mean(self) -> f32 {
        (self.sum / self.count as f64) as f32
    }

    pub fn variance(self) -> f32 {
        let count = self.count as f64;
        (self.squares / count - (self.sum / count).powi(2)).max(0.0) as f32
    }
}

/// The quantile of Student's t that has the same tail as the normal quantile `z`, for `freedom` degrees of freedom. It
/// takes the first terms of the expansion in 1 / `freedom`. For 1.96 and 7 it gives 2.36.
pub fn student(z: f32, freedom: f32) -> f32 {
    z + (z.powi(3) + z) / (4.0 * freedom) + (5.0 * z.powi(5) + 16.0 * z.powi(3) + 3.0 * z) / (96.0 * freedom * freedom)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn quantiles_interpolate() {
        assert_eq!(median([4.0, 1.0, 2.0, 3.0]), Some(2.5));
        assert_eq!(quantile([1.0, 5.0], 1.0), Some(5.0));
        assert_eq!(median([]), None);
        assert_eq!(median_and_scatter(&[1.0, 2.0, 4.0, 9.0]), Some((3.0, 1.5)));
    }

    #[test]
    fn the_best_stretch_bridges_small_dips() {
        assert_eq!(best_stretch([-1.0, 2.0, -1.0, 3.0, -5.0, 1.0]), Some((1..4, 4.0)));
        assert_eq!(best_stretch([-1.0]), None);
    }

    #[test]
    fn student_matches_its_table() {
        assert!((student(1.96, 7.0) - 2.365).abs() < 0.01);
    }
}
