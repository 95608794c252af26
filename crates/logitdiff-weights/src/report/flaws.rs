//! The flaw of one pair in words.

use super::body::{Finding, Pattern};
use crate::assess::{Flaw, Judged};
use crate::pairing::{Link, Order, Sheet, Sides};
use logitdiff_core::internal::wording::{count, number, percent, times};

pub fn pattern_of(flaw: Flaw) -> Pattern {
    match flaw {
        Flaw::NonFinite => Pattern::NonFinite,
        Flaw::Transposed => Pattern::Transposed,
        Flaw::Permuted => Pattern::Permuted,
        Flaw::Swapped(_) => Pattern::Swapped,
        Flaw::Scaled(_) => Pattern::Scaled,
        Flaw::Offset(_) | Flaw::GroupOffsets => Pattern::Offset,
        Flaw::WrongRows | Flaw::Different | Flaw::Longer(_) => Pattern::Different,
        Flaw::Cut(_) | Flaw::NoHead => Pattern::Missing,
    }
}

pub fn label(sheet: &Sheet) -> String {
    match sheet.place_in_stack {
        Some(place) => format!("{}[{place}]", sheet.tensor),
        None => sheet.tensor.clone(),
    }
}

pub fn row_or_column(are_columns: bool) -> &'static str {
    if are_columns { "column" } else { "row" }
}

/// Its summary lacks the tensor's name.
pub fn describe(pair: &Judged, flaw: Flaw, sides: &Sides) -> Finding {
    let mut finding = Finding::new(
        pattern_of(flaw),
        summary(pair, flaw),
        evidence(pair, flaw, sides),
        look_at(pair, flaw, sides),
    );
    if let Flaw::Scaled(value) | Flaw::Offset(value) = flaw {
        finding.value = Some(value.into());
    }
    finding
}

fn is_for_rope(link: &Link) -> bool {
    matches!(link.candidate.order, Order::ToNeighbours(_) | Order::ToHalves(_))
}

fn summary(pair: &Judged, flaw: Flaw) -> String {
    match flaw {
        Flaw::NonFinite => "holds NaN or infinity".to_owned(),
        Flaw::Transposed => "is transposed".to_owned(),
        Flaw::Permuted if is_for_rope(&pair.link) => "lacks the order that RoPE needs".to_owned(),
        Flaw::Permuted => "has its rows in another order".to_owned(),
        Flaw::Swapped(_) => "is in another tensor's place".to_owned(),
        Flaw::Scaled(0.0) => "holds only zeros".to_owned(),
        Flaw::Scaled(factor) => format!("is {factor:.3} times what it should be"),
        Flaw::Offset(offset) => format!("has {} added to every value", number(offset)),
        Flaw::GroupOffsets => "has an offset in each group of values".to_owned(),
        Flaw::WrongRows => {
            format!(
                "is wrong in a few rows, the first of which is row {}",
                pair.sums.first_wrong_row.unwrap_or(0)
            )
        }
        Flaw::Different => "has other values".to_owned(),
        Flaw::Cut(_) => "is there only in part".to_owned(),
        Flaw::Longer(_) => "is larger in the candidate".to_owned(),
        Flaw::NoHead => "is missing".to_owned(),
    }
}

fn evidence(Judged { link, sums, .. }: &Judged, flaw: Flaw, sides: &Sides) -> String {
    let (reference, candidate) = link.sheets(sides);
    let (name, format) = (label(candidate), candidate.matrix.format());
    let size = format!(
        "The candidate's {name} is off by {} of its RMS, and rounding to {format} explains {}.",
        percent(sums.relative_error()),
        percent(sums.expected_relative_error())
    );
    match flaw {
        Flaw::NonFinite => {
            format!(
                "The candidate's {name} has {} where the reference is finite.",
                count(sums.non_finite, "such value")
            )
        }
        Flaw::Transposed => format!("{size} Once transposed, it matches."),
        Flaw::Permuted if is_for_rope(link) => format!(
            "{size} Its rows are all there, but their order within each head is not the one that this format, or the other layers, use."
        ),
        Flaw::Permuted => format!("{size} With its rows reordered, it matches."),
        Flaw::Swapped(found) => {
            let start = match found.candidate.first {
                0 => String::new(),
                first => format!(", from {} {first}", row_or_column(found.candidate.are_columns)),
            };
            format!(
                "Its values should be in the candidate's {name}, but are in {}{start}.",
                label(found.sheets(sides).1)
            )
        }
        Flaw::Scaled(_) | Flaw::Offset(_) => size,
        Flaw::GroupOffsets => format!("{size} Neighbouring values are off in the same direction."),
        Flaw::WrongRows => format!(
            "In the candidate's {name}, those rows are off by far more than rounding to {format} explains. The others match."
        ),
        Flaw::Different => format!(
            "{size} That is {} as much, and its cosine similarity to the reference's is {:.2}.",
            times(sums.ratio() as f32),
            sums.cosine()
        ),
        Flaw::Cut(lines) => {
            let are_columns = link.reference.are_columns;
            format!(
                "The candidate has {lines} of its {}.",
                count(reference.lines(are_columns), row_or_column(are_columns))
            )
        }
        Flaw::Longer(lines) => {
            let are_columns = link.candidate.are_columns;
            let all = count(candidate.lines(are_columns), row_or_column(are_columns));
            format!("The candidate's {name} has {all}, of which the reference has {lines}.")
        }
        Flaw::NoHead => format!("The candidate has no head, so an engine uses {name}, which holds other values."),
    }
}

fn look_at(pair: &Judged, flaw: Flaw, sides: &Sides) -> &'static str {
    let is_quantised = pair.link.sheets(sides).1.matrix.quantiser().is_some();
    match flaw {
        Flaw::NonFinite => "an overflow in a cast to fp16, or a scale of 0",
        Flaw::Transposed => "that tensor's layout in conversion: it is square, so no check of shapes sees this",
        Flaw::Permuted if is_for_rope(&pair.link) => "the permutation of Q and K in conversion",
        Flaw::Permuted => "the permutation of Q and K, and the layout of fused tensors",
        Flaw::Swapped(_) => "the converter's map of names, and the order in which tensors are fused or stacked",
        Flaw::Scaled(0.0) => "whether its scales were ever computed, and whether it was loaded",
        Flaw::Scaled(_) => "a scale that is folded in twice or not at all, or an adapter that was merged",
        Flaw::Offset(_) if !is_quantised => "whether each format stores a norm's weight w as w or as w - 1",
        Flaw::Offset(_) | Flaw::GroupOffsets => "the zero points, which some versions of GPTQ's format store less one",
        Flaw::WrongRows => "added tokens, a shard's edge, a block's scale, or damage to the file",
        Flaw::Different => {
            "where that tensor came from: a shard that was lost, another checkpoint, or damage to the file"
        }
        Flaw::Cut(_) => "whether every shard of it was gathered, and the size of the vocabulary",
        Flaw::Longer(_) => "which model the candidate was made from",
        Flaw::NoHead => "whether the converter takes the embeddings for tied",
    }
}
