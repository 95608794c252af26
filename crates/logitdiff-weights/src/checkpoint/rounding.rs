//! The error that a format should add to given values.
//!
//! Rounding to even steps of size s leaves a mean squared error of s^2 / 12. The step follows from the format and from
//! the reference's values, never from the candidate's scales, which may be the fault. For example, Q8_0 has 127 steps
//! up to a group's largest magnitude. If that is 0.127, the step is 0.001, and the error's RMS is 0.00029.

/// How a tensor's values were rounded.
#[derive(Clone, Copy, PartialEq)]
pub struct Quantiser {
    pub grid: Grid,
    pub freedom: Freedom,
    /// The error that is left where the scales themselves underflow.
    pub least_error: f32,
    /// How many inputs share a scale where an engine rounds the activations too, or 0 for a whole token's.
    pub activation_block: usize,
}

/// The levels that values are rounded to. A group is so many neighbours in a row.
#[derive(Clone, Copy, PartialEq)]
pub enum Grid {
    /// So many steps lie between 0 and the group's largest magnitude. Uneven levels count as the even ones that are as
    /// fine.
    Symmetric { group: usize, steps: f32 },
    /// So many steps lie between the group's least value and its largest.
    Ranged { group: usize, steps: f32 },
    /// As `Symmetric`, but many rows share a scale, so it goes by the whole matrix's largest magnitude.
    Shared { steps: f32 },
    /// The error is this share of the values, as with FP8 or a codebook.
    Relative { share: f32 },
}

/// How far the tools that write a format may take a value from its nearest level.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Freedom {
    /// Not at all.
    Nearest,
    /// They choose the scales by a search, and may give up single values for the others.
    Searched,
    /// Most tools take the nearest level, and some calibrate.
    MayCalibrate,
    /// They move weights to make up for each other's rounding, as GPTQ does.
    Calibrates,
}

impl Quantiser {
    pub fn new(grid: Grid, freedom: Freedom) -> Self {
        Self {
            grid,
            freedom,
            least_error: 0.0,
            activation_block: 0,
        }
    }

    /// E4M3, or the wider E5M2. Over a binade, a float with m bits of mantissa is off by 0.212 / 2^m of its value.
    pub fn fp8(is_wide: bool) -> Self {
        let share = 0.212 / if is_wide { 4.0 } else { 8.0 };
        Self::new(Grid::Relative { share }, Freedom::Nearest)
    }

    /// The same with no scale, which leaves small values among the subnormal numbers.
    pub fn unscaled_fp8(is_wide: bool) -> Self {
        let smallest_step = 2_f32.powi(if is_wide { -16 } else { -9 });
        Self {
            least_error: smallest_step / 12_f32.sqrt(),
            ..Self::fp8(is_wide)
        }
    }

    /// How many neighbours in a row must be seen together.
    pub fn group(&self) -> usize {
        match self.grid {
            Grid::Symmetric { group, .. } | Grid::Ranged { group, .. } => group,
            Grid::Shared { .. } | Grid::Relative { .. } => 1,
        }
    }

    /// The sum of the squared errors to expect from rounding these neighbours. `energy` is the sum of their squares,
    /// and `largest` is the magnitude that a shared scale goes by.
    #[inline(always)]
    pub fn expected_error(&self, values: &[f32], energy: f32, largest: f32) -> f32 {
        let count = values.len() as f32;
        let rounding = match self.grid {
            Grid::Symmetric { group, steps } => squared_spans(values, group, magnitude) / (12.0 * steps * steps),
            Grid::Ranged { group, steps } => squared_spans(values, group, range) / (12.0 * steps * steps),
            Grid::Shared { steps } => count * (largest / steps).powi(2) / 12.0,
            Grid::Relative { share } => energy * share * share,
        };
        rounding + count * self.least_error.powi(2)
    }
}

/// The sum, over all values, of the square of their group's span.
#[inline(always)]
fn squared_spans(values: &[f32], group: usize, span: impl Fn(&[f32]) -> f32 + Copy) -> f32 {
    // With a constant size, the compiler unrolls the loop over a group.
    match group {
        16 => squared_spans_of_size(values, 16, span),
        32 => squared_spans_of_size(values, 32, span),
        _ => squared_spans_of_size(values, group, span),
    }
}

#[inline(always)]
fn squared_spans_of_size(values: &[f32], size: usize, span: impl Fn(&[f32]) -> f32) -> f32 {
    let groups = values.chunks_exact(size);
    let rest = groups.remainder();
    let mut sum = 0.0;
    for group in groups {
        sum += span(group).powi(2);
    }
    sum * size as f32 + span(rest).powi(2) * rest.len() as f32
}

/// The bits of floats of one sign are in the order of their sizes, and the largest of some integers vectorises.
#[inline(always)]
pub fn magnitude(values: &[f32]) -> f32 {
    let mut largest = 0;
    for value in values {
        largest = largest.max(value.abs().to_bits());
    }
    f32::from_bits(largest)
}

/// It includes 0, which these formats can always store.
#[inline(always)]
fn range(values: &[f32]) -> f32 {
    const NEGATIVE_ZERO: u32 = 1 << 31;
    let (mut highest, mut lowest) = (0_i32, NEGATIVE_ZERO);
    for value in values {
        highest = highest.max(value.to_bits() as i32);
        lowest = lowest.max(value.to_bits());
    }
    f32::from_bits(highest as u32) - f32::from_bits(lowest)
}
