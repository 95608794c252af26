//! Chooses the passages that the judge sees of millions of logprobs. `compare` and `rollouts` both do it here.
//!
//! A passage is up to 4,096 consecutive positions of one sequence. Two kinds are kept:
//!
//! - an even sample, which gives the noise and any fault that is widespread. Passage number i is in it where
//!
//!   ```text
//!   the fractional part of 0.618 i  <  the size of the sample / the size of the run
//!   ```
//!
//! - the three highest by each sign of trouble, which hold any fault that is local. The caller says what the signs are.
//!
//! For example, a sample of 150,000 from 10,000 sequences of 1,000 tokens takes 1.5% of the passages: numbers 0, 34,
//! 89, 178 and so on. With two signs, at most six more are added.

use std::ops::Range;

use crate::limits::{PASSAGE_LENGTH, SCREENED_WINDOW, WORST_PASSAGES};

/// Its multiples spread evenly between 0 and 1, and fall into step with no size of batch.
const GOLDEN_RATIO: f64 = 0.618_033_988_749_895;

/// What the choice needs to know of one passage.
pub struct PassageSigns<const SIGNS: usize> {
    /// How many positions it would add to the sample.
    pub length: usize,
    /// Each is larger where one kind of fault is likelier.
    pub signs: [f32; SIGNS],
}

/// Cuts the positions of one sequence into passages.
pub fn cut_into_passages(positions: Range<usize>) -> impl Iterator<Item = Range<usize>> {
    let end = positions.end;
    let starts = positions.step_by(PASSAGE_LENGTH);
    starts.map(move |start| start..end.min(start + PASSAGE_LENGTH))
}

/// Whether to keep each passage. A run of no more than `sample_size` positions is kept whole.
pub fn choose_passages<const SIGNS: usize>(passages: &[PassageSigns<SIGNS>], sample_size: usize) -> Vec<bool> {
    let run_size: usize = passages.iter().map(|passage| passage.length).sum();
    let share = sample_size as f64 / run_size as f64;
    let mut is_kept = Vec::with_capacity(passages.len());
    for index in 0..passages.len() {
        is_kept.push((index as f64 * GOLDEN_RATIO).fract() < share);
    }
    for sign in 0..SIGNS {
        for index in highest_by(passages, sign) {
            is_kept[index] = true;
        }
    }
    is_kept
}

/// The indices of the few passages with the highest values of one sign. Of equal ones, the earlier win.
fn highest_by<const SIGNS: usize>(passages: &[PassageSigns<SIGNS>], sign: usize) -> Vec<usize> {
    let mut indices: Vec<usize> = (0..passages.len()).collect();
    if indices.len() > WORST_PASSAGES {
        indices.select_nth_unstable_by(WORST_PASSAGES, |&a, &b| {
            let highest_first = passages[b].signs[sign].total_cmp(&passages[a].signs[sign]);
            highest_first.then(a.cmp(&b))
        });
    }
    indices.truncate(WORST_PASSAGES);
    indices
}

/// The two signs of trouble that the logarithms of a passage's errors give.
#[derive(Clone, Copy, Default)]
pub struct Levels {
    /// Their mean, which shows a passage that is wrong throughout.
    pub whole: f32,
    /// Their highest mean in a short window, which shows a wrong stretch.
    pub worst_window: f32,
}

impl Levels {
    pub fn of(logarithms: &[f32]) -> Self {
        // This is under the logarithm of any error, so that a passage without errors ranks last.
        const LOWEST: f32 = f32::MIN_EXP as f32;
        if logarithms.is_empty() {
            return Self {
                whole: LOWEST,
                worst_window: LOWEST,
            };
        }
        let mut worst_window = LOWEST;
        let windows = logarithms.windows(SCREENED_WINDOW.min(logarithms.len()));
        for window in windows.step_by(SCREENED_WINDOW / 2) {
            worst_window = worst_window.max(mean(window));
        }
        Self {
            whole: mean(logarithms),
            worst_window,
        }
    }
}

fn mean(values: &[f32]) -> f32 {
    values.iter().sum::<f32>() / values.len() as f32
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_even_sample_and_the_worst_are_kept() {
        let mut passages = Vec::new();
        for index in 0..10_000 {
            passages.push(PassageSigns {
                length: 1000,
                signs: [f32::from((100..103).contains(&index))],
            });
        }
        let is_kept = choose_passages(&passages, 150_000);
        let kept: Vec<usize> = (0..passages.len()).filter(|&index| is_kept[index]).collect();
        assert_eq!(kept[..7], [0, 34, 89, 100, 101, 102, 178]);
        assert!(kept.len().abs_diff(153) <= 2);
    }
}
