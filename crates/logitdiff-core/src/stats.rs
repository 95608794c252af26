//! Small statistics over figures that are kept for each position.

pub fn mean(values: impl IntoIterator<Item = f32>) -> Option<f32> {
    let (sum, count) = values
        .into_iter()
        .fold((0.0, 0_usize), |(sum, count), v| (sum + f64::from(v), count + 1));
    (count > 0).then(|| (sum / count as f64) as f32)
}

pub fn rms(values: impl IntoIterator<Item = f32>) -> Option<f32> {
    mean(values.into_iter().map(|value| value * value)).map(f32::sqrt)
}

/// The RMS about the mean.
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

/// Interpolated between the two nearest values, as numpy does.
pub fn quantile(values: impl IntoIterator<Item = f32>, share: f32) -> Option<f32> {
    let mut values: Vec<f32> = values.into_iter().collect();
    let place = values.len().checked_sub(1)? as f64 * f64::from(share);
    let (_, &mut below, rest) = values.select_nth_unstable_by(place as usize, f32::total_cmp);
    let above = rest.iter().copied().reduce(f32::min).unwrap_or(below);
    Some(if above > below {
        below + (above - below) * place.fract() as f32
    } else {
        below
    })
}

/// The slope of the least-squares line through `(x, y)` pairs, or 0 where x does not vary.
pub fn slope(pairs: impl Iterator<Item = (f32, f32)> + Clone) -> f32 {
    let centre = mean(pairs.clone().map(|(x, _)| x)).unwrap_or(0.0);
    let level = mean(pairs.clone().map(|(_, y)| y)).unwrap_or(0.0);
    let (covariance, variance) = pairs.fold((0.0, 0.0), |(covariance, variance), (x, y)| {
        let x = f64::from(x - centre);
        (covariance + x * f64::from(y - level), variance + x * x)
    });
    if variance > 0.0 {
        (covariance / variance) as f32
    } else {
        0.0
    }
}

/// The consecutive values with the largest sum, if any sum is positive.
pub fn best_stretch(values: impl IntoIterator<Item = f32>) -> Option<(std::ops::Range<usize>, f32)> {
    let (mut best, mut start, mut sum) = (None::<(std::ops::Range<usize>, f32)>, 0, 0.0);
    for (index, value) in values.into_iter().enumerate() {
        if sum <= 0.0 {
            (start, sum) = (index, 0.0);
        }
        sum += value;
        if sum > best.as_ref().map_or(0.0, |(_, best)| *best) {
            best = Some((start..index + 1, sum));
        }
    }
    best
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

    pub fn of(tallies: &[Self]) -> Self {
        Self {
            sum: tallies.iter().map(|tally| tally.sum).sum(),
            count: tallies.iter().map(|tally| tally.count).sum(),
        }
    }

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
    /// The first index of the end.
    pub index: usize,
    /// The root of the sum of squares that it explains.
    pub gain: f64,
}

/// The split that explains the most variance.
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

/// Student's quantile for the normal quantile `z`, by the first terms of its expansion in 1 / `freedom`.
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
