//! The ways in which the candidate stores the reference's values otherwise.

use std::collections::{BTreeSet, HashMap};

use crate::assess::Judged;
use crate::pairing::{Link, Order, Sides};

pub fn conventions(judged: &[Judged], sides: &Sides) -> Vec<String> {
    let links = || judged.iter().filter(|pair| pair.flaw.is_none()).map(|pair| &pair.link);
    let (mut of_ours, mut of_theirs): (HashMap<usize, usize>, HashMap<usize, usize>) = Default::default();
    for link in judged.iter().map(|pair| &pair.link) {
        *of_ours.entry(link.reference.sheet).or_default() += 1;
        *of_theirs.entry(link.candidate.sheet).or_default() += 1;
    }
    let of_link = |link: &Link| {
        let (ours, theirs) = link.sheets(sides);
        let size = link.count * link.width(sides);
        let is_shared = of_ours[&link.reference.sheet] > 1 || of_theirs[&link.candidate.sheet] > 1;
        let is_outer = ours.name.indices.is_empty();
        let (is_fused, is_split) = (theirs.size() > size && !is_outer, ours.size() > size && !is_outer);
        [
            (ours.tensor != theirs.tensor, "other names"),
            (link.is_transposed(), "matrices stored transposed"),
            (is_fused, "tensors fused"),
            (is_split, "tensors split"),
            (
                ours.place_in_stack.is_none() && theirs.place_in_stack.is_some(),
                "experts or layers stacked",
            ),
            (
                ours.place_in_stack.is_some() && theirs.place_in_stack.is_none(),
                "stacks taken apart",
            ),
            (
                matches!(link.order, Order::ToNeighbours(_)),
                "Q and K in llama.cpp's order",
            ),
            (
                matches!(link.order, Order::ToHalves(_)),
                "Q and K in transformers' order",
            ),
            (
                matches!(link.order, Order::ToParts(_) | Order::ToHeads(_)),
                "a fused QKV in another order",
            ),
            (is_outer && is_shared, "tied embeddings on one side"),
            (
                is_outer && ours.size() != theirs.size(),
                "a padded vocabulary on one side",
            ),
            (link.added > 0, "norms stored plus one"),
            (link.added < 0, "norms stored less one"),
        ]
    };
    let found: BTreeSet<(usize, &str)> = links()
        .flat_map(|link| of_link(link).into_iter().enumerate())
        .filter(|(_, (holds, _))| *holds)
        .map(|(order, (_, words))| (order, words))
        .collect();
    found.into_iter().map(|(_, words)| words.to_owned()).collect()
}
