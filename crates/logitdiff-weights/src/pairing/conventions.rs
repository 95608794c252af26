//! What a format demands of its tensors, and what all tensors of one checkpoint must do alike.

use super::link::{Link, Order};
use super::names::Kind;
use super::sheets::Sides;
use crate::checkpoint::Checkpoint;

/// llama.cpp's RoPE pairs neighbours in these architectures, where transformers' pairs halves. So Q and K are permuted.
const PAIRS_NEIGHBOURS: [&str; 8] = [
    "llama",
    "granite",
    "granitemoe",
    "minicpm",
    "olmo",
    "deci",
    "smollm3",
    "deepseek",
];
/// In these it pairs halves too.
const PAIRS_HALVES: [&str; 12] = [
    "qwen2",
    "qwen2moe",
    "qwen3",
    "qwen3moe",
    "gemma",
    "gemma2",
    "gemma3",
    "olmo2",
    "olmoe",
    "phi2",
    "stablelm",
    "starcoder2",
];
/// transformers adds 1 to these architectures' norms as it runs, and llama.cpp as it converts.
const NORM_PLUS_ONE: [&str; 3] = ["gemma", "gemma2", "gemma3"];

pub struct Formats {
    /// The candidate's, where it is GGUF and the reference is transformers' own.
    architecture: Option<String>,
    shares_names: bool,
    is_gguf: bool,
}

impl Formats {
    pub fn new(reference: &Checkpoint, candidate: &Checkpoint, shares_names: bool) -> Self {
        let is_of_transformers = reference
            .weights
            .iter()
            .any(|weight| weight.name.ends_with("self_attn.q_proj.weight"));
        let is_known =
            |name: &String| PAIRS_NEIGHBOURS.contains(&name.as_str()) || PAIRS_HALVES.contains(&name.as_str());
        let architecture = candidate
            .architecture
            .clone()
            .filter(|name| is_of_transformers && is_known(name));
        Self {
            architecture,
            shares_names,
            is_gguf: candidate.architecture.is_some(),
        }
    }
}

pub fn demand(links: &mut [Link], sides: &Sides, formats: &Formats) {
    orient_squares(links, sides, formats.shares_names || formats.is_gguf);
    // A checkpoint with the reference's names and shapes will be loaded by the reference's code.
    let is_same_format = formats.shares_names && !links.iter().any(Link::is_transposed);
    let architecture = formats.architecture.as_deref();

    let is_rotated = |link: &Link| matches!(link.sheets(sides).0.name.kind, Some(Kind::Query | Kind::Key));
    let rope = match (architecture, sides.head_size) {
        (Some(name), Some(head)) if PAIRS_NEIGHBOURS.contains(&name) => Order::ToNeighbours(head),
        (Some(name), _) if PAIRS_HALVES.contains(&name) => Order::Same,
        _ if is_same_format => Order::Same,
        _ => majority(links.iter().filter(|link| is_rotated(link)).map(|link| link.order)).unwrap_or(Order::Same),
    };
    let is_norm = |link: &Link| link.sheets(sides).0.is_vector() && link.sheets(sides).0.name.is_norm_weight();
    let added = match architecture {
        Some(name) => i8::from(NORM_PLUS_ONE.contains(&name)),
        None if is_same_format => 0,
        None => majority(links.iter().filter(|link| is_norm(link)).map(|link| link.added)).unwrap_or(0),
    };
    for link in links {
        let is_named = link.sheets(sides).0.name.kind.is_some() || is_same_format;
        let order = if is_rotated(link) {
            rope
        } else if is_named {
            Order::Same
        } else {
            link.order
        };
        let demanded = Link {
            order,
            added: if is_norm(link) { added } else { 0 },
            ..*link
        };
        *link = if demanded.fits(sides) {
            demanded
        } else {
            Link {
                order: link.order,
                ..demanded
            }
        };
    }
}

fn majority<T: Copy + PartialEq>(items: impl Iterator<Item = T>) -> Option<T> {
    let items: Vec<T> = items.collect();
    items
        .iter()
        .copied()
        .find(|&item| 2 * items.iter().filter(|&&other| other == item).count() > items.len())
}

/// No shape shows that a square matrix is transposed, so it must be stored as its neighbours are. With `is_uniform`,
/// those are all matrices of the layers, and otherwise those of its own module.
fn orient_squares(links: &mut [Link], sides: &Sides, is_uniform: bool) {
    struct Seen<'a> {
        role: &'a str,
        parent: &'a str,
        is_square: bool,
        is_transposed: bool,
    }
    let is_square = |link: &Link| link.sheets(sides).0.is_square() && link.sheets(sides).1.is_square();
    let is_in_a_layer = |link: &Link| !link.sheets(sides).0.is_vector() && link.sheets(sides).0.name.layer().is_some();
    let mut seen: Vec<Seen> = Vec::new();
    for link in links.iter().filter(|link| is_in_a_layer(link)) {
        let (name, is_transposed) = (&link.sheets(sides).0.name, link.is_transposed());
        if !seen
            .iter()
            .any(|seen| seen.role == name.role && seen.is_transposed == is_transposed)
        {
            seen.push(Seen {
                role: &name.role,
                parent: name.parent(),
                is_square: is_square(link),
                is_transposed,
            });
        }
    }
    let unanimous = |asked: &dyn Fn(&Seen) -> bool| {
        let mut votes = seen.iter().filter(|seen| asked(seen)).map(|seen| seen.is_transposed);
        votes.next().filter(|&first| votes.all(|vote| vote == first))
    };
    for link in links.iter_mut().filter(|link| is_in_a_layer(link) && is_square(link)) {
        let name = &link.sheets(sides).0.name;
        let demanded = unanimous(&|seen| !seen.is_square && seen.parent == name.parent())
            .or_else(|| unanimous(&|seen| !seen.is_square && is_uniform))
            .or_else(|| unanimous(&|seen| seen.role != name.role));
        if let Some(is_transposed) = demanded {
            link.candidate.are_columns = link.reference.are_columns != is_transposed;
        }
    }
}
