//! Finds a sharp step up in an error along the positions. `compare` and `rollouts` both name their onsets with it.
//!
//! A column holds the logarithms of the errors at one position, over some sequences. The search has three parts.
//!
//! 1. Cut the columns where that explains the most variance. `rise` is the mean after the cut minus the mean before.
//! 2. An error often starts faintly, so that cut may be late. Move it to where the columns first stay above
//!
//!    ```text
//!    threshold = mean before + min(1.5 deviation, rise / 2)
//!    ```
//!
//! 3. An error that grows smoothly has a best cut too. So keep the step only if it is sharp and beyond chance:
//!
//!    ```text
//!    height(w) = mean of the w columns after the cut - mean of the w columns before it
//!    sharp:          height(4)  > ln 2        (`is_sharp` has the cases near the start, and after a loud one)
//!    beyond chance:  height(16) > 4 deviation sqrt(1 / values before + 1 / values after)
//!    ```
//!
//! For example, take one sequence with a deviation of 0.2. Its log error is 0 at positions 0 to 19, 0.5 at 20 and 21,
//! and 2 from 22 to 39. The best cut is at 22, with a mean of 0.05 before it. The threshold is 0.05 + 0.3 = 0.35, which
//! moves the cut to 20. There height(4) = 1.25 is over ln 2 = 0.69, and height(16) = 1.81 is over 0.28. The step is at
//! 20.

use crate::limits::{self, EARLY_ONSET, ONSET_WIDTH};
use crate::stats::{self, Tally};

/// What the logarithms of the errors look like where nothing is wrong.
#[derive(Clone, Copy)]
pub struct CleanErrors {
    /// The highest mean that a clean part may have.
    pub highest_mean: f32,
    /// The standard deviation of one of them.
    pub deviation: f32,
}

/// What one column stands for.
#[derive(Clone, Copy, PartialEq)]
pub enum ColumnUnit {
    Position,
    /// A whole turn of a conversation. A sharp step takes only one, and may come after the first.
    Turn,
}

#[derive(Debug, Clone, Copy)]
pub struct Step {
    /// The first position, or turn, that is wrong.
    pub first: u32,
    /// How far the mean logarithm rises, from the whole start to the whole end.
    pub rise: f32,
}

/// `numbered_columns` are in order, each with its position or turn. Empty ones are passed over.
pub fn find_step(
    numbered_columns: impl IntoIterator<Item = (u32, Tally)>,
    unit: ColumnUnit,
    clean: CleanErrors,
) -> Option<Step> {
    let filled = numbered_columns.into_iter().filter(|(_, column)| column.count > 0);
    let (numbers, columns): (Vec<u32>, Vec<Tally>) = filled.unzip();

    let best_cut = stats::best_split(&columns)?.index;
    let mean_before = Tally::of(&columns[..best_cut]).mean();
    let rise = Tally::of(&columns[best_cut..]).mean() - mean_before;

    let threshold = mean_before + (limits::ONSET_DEVIATIONS * clean.deviation).min(rise / 2.0);
    let search_end = columns.len().min(best_cut + unit.sharp_width());
    let index = start_above(&columns[..search_end], threshold)?;

    let (before, after) = columns.split_at(index);
    let cut = Cut { before, after };
    let holds = cut.is_sharp(unit, clean, rise) && cut.is_beyond_chance(clean);
    holds.then_some(Step {
        first: numbers[index],
        rise,
    })
}

impl ColumnUnit {
    /// A sharp step is clear within this many columns.
    fn sharp_width(self) -> usize {
        match self {
            Self::Position => ONSET_WIDTH,
            Self::Turn => 1,
        }
    }
}

/// The index, past 0, from which the columns to the end lie furthest above `threshold` in sum.
fn start_above(columns: &[Tally], threshold: f32) -> Option<usize> {
    let mut excess = 0.0;
    let mut largest_excess = f32::NEG_INFINITY;
    let mut start = None;
    for index in (1..columns.len()).rev() {
        excess += columns[index].sum as f32 - threshold * columns[index].count as f32;
        if excess >= largest_excess {
            largest_excess = excess;
            start = Some(index);
        }
    }
    start
}

/// The columns on either side of a possible step.
struct Cut<'a> {
    before: &'a [Tally],
    after: &'a [Tally],
}

impl Cut<'_> {
    /// Up to `width` columns just before the cut, and as many just after.
    fn nearest(&self, width: usize) -> (Tally, Tally) {
        let before = &self.before[self.before.len().saturating_sub(width)..];
        let after = &self.after[..self.after.len().min(width)];
        (Tally::of(before), Tally::of(after))
    }

    fn height(&self, width: usize) -> f32 {
        let (before, after) = self.nearest(width);
        after.mean() - before.mean()
    }

    fn is_sharp(&self, unit: ColumnUnit, clean: CleanErrors, rise: f32) -> bool {
        let width = unit.sharp_width();
        let clear = limits::CLEAR_STEP.ln();
        let was_clean = Tally::of(self.before).mean() <= clean.highest_mean;

        // An error that grows with the position is steep at first, so an early step must be higher and quicker.
        if unit == ColumnUnit::Position && self.before.len() < EARLY_ONSET {
            let half_width = width / 2;
            return was_clean && self.before.len() >= half_width && self.height(half_width) > 2.0 * clear;
        }
        // An error that is loud already has bumps of its own.
        if !was_clean {
            return self.height(width) > 2.0 * clear;
        }
        let is_faint_but_quick =
            rise > limits::FAINTEST_ONSET.ln() && self.height(2 * width) > limits::FAINT_ONSET_SHARE * rise;
        self.height(width) > clear || is_faint_but_quick
    }

    fn is_beyond_chance(&self, clean: CleanErrors) -> bool {
        let (before, after) = self.nearest(EARLY_ONSET);
        let standard_error = clean.deviation * (1.0 / before.count as f32 + 1.0 / after.count as f32).sqrt();
        after.mean() - before.mean() > limits::ONSET_MARGIN * standard_error
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn first_wrong(logs: &[f32], unit: ColumnUnit) -> Option<u32> {
        let clean = CleanErrors {
            highest_mean: 0.3,
            deviation: 0.2,
        };
        let columns = logs.iter().map(|&log| Tally::from_iter([log]));
        Some(find_step((0..).zip(columns), unit, clean)?.first)
    }

    #[test]
    fn a_faint_start_belongs_to_the_step() {
        let logs = [&[0.0; 20][..], &[0.5; 2], &[2.0; 18]].concat();
        assert_eq!(first_wrong(&logs, ColumnUnit::Position), Some(20));
    }

    #[test]
    fn steady_growth_is_no_step() {
        let logs: Vec<f32> = (0..40).map(|position| position as f32 / 20.0).collect();
        assert_eq!(first_wrong(&logs, ColumnUnit::Position), None);
    }

    #[test]
    fn one_clean_turn_is_enough_but_not_one_clean_position() {
        assert_eq!(first_wrong(&[0.0, 1.5, 1.5], ColumnUnit::Turn), Some(1));
        assert_eq!(first_wrong(&[0.0, 1.5, 1.5], ColumnUnit::Position), None);
    }
}
