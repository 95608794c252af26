//! Finds where misplaced values belong: some positions further on, or in another sequence. `compare` and `rollouts`
//! both name their shifts with it.
//!
//! An item is whatever the caller can measure a distance of: a row of logits, or the logprobs of a response. Each has
//! a distance `before`, from the other side's item in its own place, and a distance `after`, from that in a place that
//! is tried. The best place has the smallest median of `after / before`, and it is accepted where
//!
//! ```text
//! after < 0.25 before      for at least 70% of the items
//! ```
//!
//! For example, let the reference hold 1, 5, 2, 8, 3 and the candidate 5.1, 2.1, 8.1, 6. In their own places the
//! candidate's values are 4.1, 2.9, 6.1 and 2 off. One place further on they are 0.1, 0.1, 0.1 and 3 off. Three of the
//! four match, which is 75%, so the shift is 1.

use crate::{limits, stats};

/// Each place is tried on this many items, and only the best place on all of them.
const SAMPLED_ITEMS: usize = 12;

/// One item's distance from the other side: in its own place, and in the place that is tried.
#[derive(Clone, Copy)]
pub struct Distances {
    pub before: f32,
    pub after: f32,
}

impl Distances {
    pub fn is_match(self) -> bool {
        self.after < limits::ROW_MATCH * self.before
    }

    /// An item that is exact in its own place cannot come closer.
    fn ratio(self) -> f32 {
        if self.before > 0.0 {
            self.after / self.before
        } else {
            f32::MAX
        }
    }
}

pub struct Match<Place> {
    pub place: Place,
    /// The share of the items that match there.
    pub share: f32,
    pub medians: Distances,
}

/// The shifts that are worth trying in a sequence of this length, the smallest first.
pub fn shifts_within(length: usize) -> impl Iterator<Item = i64> {
    let longest = limits::LONGEST_SHIFT.min(length as i64 / 2);
    (1..=longest).flat_map(|size| [size, -size])
}

/// The best place, if at least `fewest` of the items match there. `distances` gives None for an item that has no
/// counterpart in a place.
pub fn best_match<Item, Place: Copy>(
    items: &[Item],
    places: impl Iterator<Item = Place>,
    fewest: usize,
    distances: impl Fn(&Item, Place) -> Option<Distances>,
) -> Option<Match<Place>> {
    let place = best_place(items, places, fewest, &distances)?;
    match_in(items, place, fewest, &distances)
}

/// Of the places where at least `fewest` items have a counterpart, that in which they come closest. Of equally good
/// places, the first wins.
pub fn best_place<Item, Place: Copy>(
    items: &[Item],
    places: impl Iterator<Item = Place>,
    fewest: usize,
    distances: impl Fn(&Item, Place) -> Option<Distances>,
) -> Option<Place> {
    let (mut best, mut best_ratio) = (None, f32::INFINITY);
    for place in places {
        let mut ratios = Vec::new();
        for item in evenly_spread(items, SAMPLED_ITEMS) {
            ratios.extend(distances(item, place).map(Distances::ratio));
        }
        if ratios.len() >= fewest
            && let Some(ratio) = stats::median(ratios)
            && ratio < best_ratio
        {
            (best, best_ratio) = (Some(place), ratio);
        }
    }
    best
}

/// None unless at least `fewest` of the items, and most of them, match in this place.
pub fn match_in<Item, Place: Copy>(
    items: &[Item],
    place: Place,
    fewest: usize,
    distances: impl Fn(&Item, Place) -> Option<Distances>,
) -> Option<Match<Place>> {
    let (mut befores, mut afters) = (Vec::new(), Vec::new());
    let mut matched = 0;
    for item in items {
        if let Some(own) = distances(item, place) {
            befores.push(own.before);
            afters.push(own.after);
            matched += usize::from(own.is_match());
        }
    }
    let share = matched as f32 / befores.len().max(1) as f32;
    if matched < fewest || share < limits::MATCHED_ROWS {
        return None;
    }
    let medians = Distances {
        before: stats::median(befores)?,
        after: stats::median(afters)?,
    };
    Some(Match { place, share, medians })
}

/// At most `most` of the items, at equal distances.
pub fn evenly_spread<Item>(items: &[Item], most: usize) -> impl Iterator<Item = &Item> {
    items.iter().step_by(items.len().div_ceil(most).max(1))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn shift_of(candidate: [f32; 4]) -> Option<(i64, f32)> {
        let reference = [1.0, 5.0, 2.0, 8.0, 3.0];
        let distances = |&index: &usize, shift: i64| {
            let other = reference.get(index.checked_add_signed(shift as isize)?)?;
            Some(Distances {
                before: (candidate[index] - reference[index]).abs(),
                after: (candidate[index] - other).abs(),
            })
        };
        let found = best_match(&[0, 1, 2, 3], shifts_within(4), 3, distances)?;
        Some((found.place, found.share))
    }

    #[test]
    fn most_items_must_match() {
        assert_eq!(shift_of([5.1, 2.1, 8.1, 6.0]), Some((1, 0.75)));
        assert_eq!(shift_of([5.1, 2.1, 4.0, 6.0]), None);
    }
}
