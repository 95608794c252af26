//! The harmless ways in which the candidate stores the reference's values differently, such as fused or transposed.

use std::collections::{BTreeMap, HashMap};

use crate::assess::Judged;
use crate::pairing::{Link, Order, Sides};

/// In the order in which `conventions_of` lists them.
pub fn conventions(judged: &[Judged], sides: &Sides) -> Vec<String> {
    let mut reference_uses: HashMap<usize, usize> = HashMap::new();
    let mut candidate_uses: HashMap<usize, usize> = HashMap::new();
    for Judged { link, .. } in judged {
        *reference_uses.entry(link.reference.sheet).or_default() += 1;
        *candidate_uses.entry(link.candidate.sheet).or_default() += 1;
    }
    let mut found = BTreeMap::new();
    for Judged { link, flaw, .. } in judged {
        if flaw.is_some() {
            continue;
        }
        let is_shared = reference_uses[&link.reference.sheet] > 1 || candidate_uses[&link.candidate.sheet] > 1;
        for (order, (holds, words)) in conventions_of(link, sides, is_shared).into_iter().enumerate() {
            if holds {
                found.insert(order, words.to_owned());
            }
        }
    }
    found.into_values().collect()
}

/// Every convention, and whether this pair of tensors shows it. `is_shared` says that one of the two is in another
/// pair.
fn conventions_of(link: &Link, sides: &Sides, is_shared: bool) -> [(bool, &'static str); 13] {
    let (reference, candidate) = link.sheets(sides);
    let paired_size = link.count * link.width(sides);
    let is_in_a_layer = !reference.name.indices.is_empty();
    let (was_stacked, is_stacked) = (reference.place_in_stack.is_some(), candidate.place_in_stack.is_some());
    let has_reordered_qkv = matches!(link.order, Order::ToParts(_) | Order::ToHeads(_));
    let has_other_size = reference.size() != candidate.size();
    [
        (reference.tensor != candidate.tensor, "other names"),
        (link.is_transposed(), "matrices stored transposed"),
        (is_in_a_layer && candidate.size() > paired_size, "tensors fused"),
        (is_in_a_layer && reference.size() > paired_size, "tensors split"),
        (is_stacked && !was_stacked, "experts or layers stacked"),
        (was_stacked && !is_stacked, "stacks taken apart"),
        (
            matches!(link.order, Order::ToNeighbours(_)),
            "Q and K in llama.cpp's order",
        ),
        (
            matches!(link.order, Order::ToHalves(_)),
            "Q and K in transformers' order",
        ),
        (has_reordered_qkv, "a fused QKV in another order"),
        (!is_in_a_layer && is_shared, "tied embeddings on one side"),
        (!is_in_a_layer && has_other_size, "a padded vocabulary on one side"),
        (link.added > 0, "norms stored plus one"),
        (link.added < 0, "norms stored less one"),
    ]
}
