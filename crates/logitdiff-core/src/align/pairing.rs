//! Which sequence of one run is which of another.

use std::collections::{BTreeSet, HashMap};

use crate::run::{Run, UNKNOWN_TOKEN};
use crate::wording::count;
use logitdiff_files::{Error, Result};

/// For each sequence of `reference`, its index in `other`: by tokens where both runs name them, or else by order.
pub fn partners(reference: &Run, other: &Run) -> Result<Vec<Option<usize>>> {
    if let (Some(left), Some(right)) = (token_lists(reference), token_lists(other)) {
        return Ok(by_tokens(&left, &right));
    }
    let (wanted, found) = (reference.sequences.len(), other.sequences.len());
    if wanted != found {
        let cause = format!(
            "it has {} and {} has {wanted}, and without token ids on both sides they cannot be paired",
            count(found, "sequence"),
            reference.name
        );
        let next_step = "Save `input_ids` with the logits, or give both runs the same sequences in the same order.";
        return Err(Error::mismatch(cause, next_step).in_file(&other.name));
    }
    Ok((0..wanted).map(Some).collect())
}

fn token_lists(run: &Run) -> Option<Vec<&[u32]>> {
    let named = |tokens: &&[u32]| tokens.first() != Some(&UNKNOWN_TOKEN);
    run.sequences
        .iter()
        .map(|sequence| sequence.tokens.as_deref().filter(named))
        .collect()
}

/// Equal sequences pair first, then those with the longest common start, and what is left pairs in order.
fn by_tokens(left: &[&[u32]], right: &[&[u32]]) -> Vec<Option<usize>> {
    let mut equal: HashMap<&[u32], Vec<usize>> = HashMap::new();
    for (index, tokens) in right.iter().enumerate() {
        equal.entry(tokens).or_default().push(index);
    }
    // From the back, since the newest run is the last one in a file that is appended to.
    let mut partners: Vec<Option<usize>> = left.iter().rev().map(|tokens| equal.get_mut(tokens)?.pop()).collect();
    partners.reverse();
    let mut free: BTreeSet<(&[u32], usize)> = equal
        .into_iter()
        .flat_map(|(tokens, indices)| indices.into_iter().map(move |i| (tokens, i)))
        .collect();

    // In sorted order, the longest common start is with a neighbour. Of equals, the one in the same place wins.
    let closest = |index: usize, free: &BTreeSet<(&[u32], usize)>| {
        let key = (left[index], index);
        let in_place = right.get(index).and_then(|&tokens| free.get(&(tokens, index)));
        let choices = [free.range(..key).next_back(), free.range(key..).next(), in_place];
        let scored = choices
            .into_iter()
            .flatten()
            .map(|&(tokens, other)| (common_start(left[index], tokens), other));
        scored.max_by_key(|&(shared, other)| (shared, other == index))
    };
    let mut waiting: Vec<usize> = (0..left.len()).filter(|&index| partners[index].is_none()).collect();
    waiting.sort_by_cached_key(|&index| std::cmp::Reverse(closest(index, &free).map(|(shared, _)| shared)));
    for index in waiting {
        partners[index] = closest(index, &free).map(|(_, other)| other);
        if let Some(other) = partners[index] {
            free.remove(&(right[other], other));
        }
    }
    partners
}

fn common_start(left: &[u32], right: &[u32]) -> usize {
    left.iter().zip(right).take_while(|(left, right)| left == right).count()
}

#[cfg(test)]
mod tests {
    use super::by_tokens;

    #[test]
    fn a_prefix_does_not_steal_another_sequences_equal() {
        assert_eq!(
            by_tokens(&[&[1, 2], &[1, 2, 3]], &[&[1, 2, 3], &[1, 2]]),
            [Some(1), Some(0)]
        );
    }

    #[test]
    fn generations_pair_by_their_prompts() {
        let partners = by_tokens(
            &[&[1, 9], &[1, 2, 3, 4], &[1, 5, 6, 7]],
            &[&[1, 5, 6, 0], &[1, 2, 3, 8]],
        );
        assert_eq!(partners, [None, Some(1), Some(0)]);
    }

    #[test]
    fn of_appended_runs_the_newest_is_taken() {
        assert_eq!(by_tokens(&[&[1], &[2]], &[&[1], &[2], &[1], &[2]]), [Some(2), Some(3)]);
    }

    #[test]
    fn repeated_prompts_keep_their_order() {
        assert_eq!(by_tokens(&[&[1], &[1]], &[&[1], &[1]]), [Some(0), Some(1)]);
    }
}
