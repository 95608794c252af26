//! Which sequence of one run is which of another.

use std::cmp::Reverse;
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

/// None unless every sequence names its tokens from the start.
fn token_lists(run: &Run) -> Option<Vec<&[u32]>> {
    let mut lists = Vec::new();
    for sequence in &run.sequences {
        let tokens = sequence.tokens.as_deref()?;
        if tokens.first() == Some(&UNKNOWN_TOKEN) {
            return None;
        }
        lists.push(tokens);
    }
    Some(lists)
}

/// The sequences of the right run that have no partner yet, as their tokens and their index, in sorted order.
type Unpaired<'a> = BTreeSet<(&'a [u32], usize)>;

/// For each of `left`, its index in `right`. Equal sequences pair first, then those with the longest common start, and
/// what is left pairs in order.
fn by_tokens(left: &[&[u32]], right: &[&[u32]]) -> Vec<Option<usize>> {
    let mut with_tokens: HashMap<&[u32], Vec<usize>> = HashMap::new();
    for (index, tokens) in right.iter().enumerate() {
        with_tokens.entry(tokens).or_default().push(index);
    }
    // From the back, since the newest run is the last one in a file that is appended to.
    let mut partners = vec![None; left.len()];
    for (partner, tokens) in partners.iter_mut().zip(left).rev() {
        *partner = with_tokens.get_mut(tokens).and_then(Vec::pop);
    }
    let mut unpaired = Unpaired::new();
    for (tokens, indices) in with_tokens {
        for index in indices {
            unpaired.insert((tokens, index));
        }
    }

    // The sequence with the best match chooses first.
    let mut waiting = Vec::new();
    for (index, partner) in partners.iter().enumerate() {
        if partner.is_none() {
            let best_match = closest(left[index], index, right, &unpaired).map(|found| found.common_start);
            waiting.push((Reverse(best_match), index));
        }
    }
    waiting.sort();
    for (_, index) in waiting {
        if let Some(found) = closest(left[index], index, right, &unpaired) {
            partners[index] = Some(found.index);
            unpaired.remove(&(right[found.index], found.index));
        }
    }
    partners
}

/// A sequence of the right run, and how many first tokens it shares with the one that it was found for.
struct Match {
    index: usize,
    common_start: usize,
}

/// The unpaired sequence that has the longest common start with `tokens`. Of equals, the one at the same `index` wins.
fn closest<'a>(tokens: &'a [u32], index: usize, right: &[&'a [u32]], unpaired: &Unpaired<'a>) -> Option<Match> {
    // In sorted order, the longest common start is with one of the two neighbours.
    let before = unpaired.range(..(tokens, index)).next_back();
    let after = unpaired.range((tokens, index)..).next();
    let at_same_index = right.get(index).and_then(|&tokens| unpaired.get(&(tokens, index)));
    let mut matches = Vec::new();
    for &(other_tokens, other_index) in [before, after, at_same_index].into_iter().flatten() {
        matches.push(Match {
            index: other_index,
            common_start: common_start(tokens, other_tokens),
        });
    }
    matches
        .into_iter()
        .max_by_key(|found| (found.common_start, found.index == index))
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
