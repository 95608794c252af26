//! Takes items away from a list for as long as it still shows a difference.

use logitdiff_files::Result;

/// Each try may be a request that runs a model.
const MOST_TRIES: usize = 200;

/// Tries to drop halves, then quarters and so on, and at last single items until none can go.
pub fn shrink<T: Clone>(mut items: Vec<T>, mut differs: impl FnMut(&[T]) -> Result<bool>) -> Result<Vec<T>> {
    let (mut size, mut tries) = (items.len().div_ceil(2), 0);
    while size > 0 {
        let (mut start, length_before) = (0, items.len());
        while start < items.len() && tries < MOST_TRIES {
            let fewer = [&items[..start], &items[items.len().min(start + size)..]].concat();
            tries += 1;
            if !fewer.is_empty() && differs(&fewer)? {
                items = fewer;
            } else {
                start += size;
            }
        }
        let has_shrunk = items.len() < length_before;
        size = if size == 1 && !has_shrunk {
            0
        } else {
            size.min(items.len()).div_ceil(2)
        };
    }
    Ok(items)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::shrink;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(0), failure_persistence: None, ..Default::default() })]

        #[test]
        fn only_the_neighbours_that_show_it_are_left(length in 3..20_000_usize, place in 0.0..1.0) {
            let first = (place * (length - 2) as f64) as usize;
            let wanted = [first, first + 1, first + 2];
            let shows = |items: &[usize]| Ok(items.windows(3).any(|window| window == wanted));
            prop_assert_eq!(shrink(Vec::from_iter(0..length), shows).unwrap(), wanted);
        }
    }
}
