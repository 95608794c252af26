//! The harmless ways in which the candidate stores the reference's values differently, such as fused or transposed.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use super::body::Mapping;
use super::flaws::row_or_column;
use crate::assess::Judged;
use crate::pairing::{Basis, Change, Link, Order, Sides};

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
fn conventions_of(link: &Link, sides: &Sides, is_shared: bool) -> [(bool, &'static str); 15] {
    let (reference, candidate) = link.sheets(sides);
    let paired_size = link.size(sides);
    let is_in_a_layer = !reference.name.indices.is_empty();
    let (was_stacked, is_stacked) = (reference.place_in_stack.is_some(), candidate.place_in_stack.is_some());
    let orders = (link.reference.order, link.candidate.order);
    let has_reordered_qkv = matches!(orders.1, Order::ToParts(_) | Order::ToHeads(_));
    let has_tiled_heads = matches!(orders, (Order::Tiled { .. }, _) | (_, Order::Tiled { .. }));
    let has_exponential = matches!(link.change, Change::MinusExponential | Change::LogarithmOfMinus);
    let has_other_size = reference.size() != candidate.size();
    [
        (reference.tensor != candidate.tensor, "other names"),
        (link.is_transposed(), "matrices stored transposed"),
        (is_in_a_layer && candidate.size() > paired_size, "tensors fused"),
        (is_in_a_layer && reference.size() > paired_size, "tensors split"),
        (is_stacked && !was_stacked, "experts or layers stacked"),
        (was_stacked && !is_stacked, "stacks taken apart"),
        (
            matches!(orders, (Order::Same, Order::ToNeighbours(_))),
            "Q and K in llama.cpp's order",
        ),
        (
            matches!(orders, (_, Order::ToHalves(_)) | (Order::ToNeighbours(_), Order::Same)),
            "Q and K in transformers' order",
        ),
        (has_reordered_qkv, "a fused QKV in another order"),
        (!is_in_a_layer && is_shared, "tied embeddings on one side"),
        (!is_in_a_layer && has_other_size, "a padded vocabulary on one side"),
        (link.change == Change::PlusOne, "norms stored plus one"),
        (link.change == Change::LessOne, "norms stored less one"),
        (has_tiled_heads, "value heads in another order"),
        (
            has_exponential,
            "a recurrent layer's decay stored as its logarithm on one side",
        ),
    ]
}

pub fn assumed_map(judged: &[Judged], sides: &Sides) -> Vec<Mapping> {
    let mut map = BTreeSet::new();
    for Judged { link, .. } in judged.iter().filter(|pair| pair.basis == Basis::Content) {
        let (reference, candidate) = link.sheets(sides);
        map.insert(Mapping {
            reference: reference.name.role.clone(),
            candidate: candidate.name.role.clone(),
            form: form_of(link),
        });
    }
    map.into_iter().collect()
}

fn form_of(link: &Link) -> String {
    let mut words = Vec::new();
    if link.is_transposed() {
        words.push("transposed".to_owned());
    }
    for (lines, whose) in [(link.reference, "the reference's "), (link.candidate, "")] {
        if lines.first > 0 {
            words.push(format!(
                "from {whose}{} {}",
                row_or_column(lines.are_columns),
                lines.first
            ));
        }
        if let Some((group, stride)) = lines.spacing {
            words.push(format!("{group} of every {stride}"));
        }
    }
    match link.candidate.order {
        Order::Same => {}
        Order::ToNeighbours(_) => words.push("RoPE's pairs as neighbours".to_owned()),
        Order::ToHalves(_) => words.push("RoPE's pairs as halves".to_owned()),
        _ => words.push("reordered".to_owned()),
    }
    match link.change {
        Change::PlusOne => words.push("plus one".to_owned()),
        Change::LessOne => words.push("less one".to_owned()),
        _ => {}
    }
    words.join(", ")
}
