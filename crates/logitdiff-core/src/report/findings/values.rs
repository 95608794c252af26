//! Findings that say what is wrong with the values: they are not finite, moved, scaled, capped or offset, or wrong only
//! at some token ids.

use std::ops::Range;

use crate::explain::{
    Capped, LoudIds, NonFinite, Offset, Party, Pattern, RowMatch, Scaled, ScaledPart, Shifted, Swapped,
};
use crate::judge::{Skew, SkewCause, Skewed};
use crate::report::body::Finding;
use crate::report::sampled::skew_in_words;
use crate::run::UNKNOWN_TOKEN;
use crate::wording::{count, listed, number, percent, times};

pub fn non_finite(shape: &NonFinite) -> Finding {
    let &NonFinite {
        sequence,
        position,
        ids,
        rows,
        ..
    } = shape;
    let (what, look_at) = if shape.is_unmasked {
        (
            "a number where the reference has a mask",
            "a list of suppressed tokens, a grammar or a top-k filter on one side",
        )
    } else if ids.value.is_nan() {
        (
            "NaN",
            "overflow in 16 bits, a softmax over a fully masked row, or memory that was never written",
        )
    } else if ids.value > 0.0 {
        ("infinity", "overflow in 16 bits, or a division by zero")
    } else {
        (
            "a masked value",
            "a list of suppressed tokens, a grammar, a top-k filter, or a shard that was never filled",
        )
    };
    let known_ids = (ids.first_id != UNKNOWN_TOKEN).then_some([ids.first_id, ids.last_id]);
    let at_ids = match known_ids {
        Some([only, _]) if ids.count == 1 => format!(", at id {only}"),
        Some([first, last]) => format!(", at {} from {first} to {last}", count(ids.count as usize, "id")),
        None => String::new(),
    };
    let evidence = format!(
        "The candidate first has {what} at position {position} of sequence {sequence}{at_ids}. NaN, infinity or \
         differing masks affect {rows} of {}.",
        count(shape.of_rows, "row"),
    );
    Finding {
        first_position: Some(position),
        sequences: shape.sequences.clone(),
        ids: known_ids,
        ..Finding::new(
            Pattern::NonFinite,
            format!("{what} at position {position}"),
            evidence,
            look_at,
        )
    }
}

pub fn shifted(shape: &Shifted) -> Finding {
    let shift = shape.shift;
    let direction = if shift > 0 { "early" } else { "late" };
    let varies = if shape.differs_between_sequences {
        " The shift differs between sequences."
    } else {
        ""
    };
    let finding = Finding::new(
        Pattern::Shifted,
        format!(
            "rows come {} {direction}",
            count(shift.unsigned_abs() as usize, "position")
        ),
        format!("The candidate's row t is the reference's row t{shift:+}.{varies}"),
        "logits that were shifted to pair with labels, a BOS or padding on one side, or a buffer read a step late",
    );
    Finding {
        shift: Some(shift),
        ..with_match(finding, &shape.rows)
    }
}

pub fn swapped(shape: &Swapped) -> Finding {
    let finding = Finding::new(
        Pattern::SequencesSwapped,
        format!(
            "sequence {} holds the logits of sequence {}",
            shape.rows.sequences[0], shape.sources[0]
        ),
        format!(
            "In the place of {}, the candidate has the reference's {}.",
            listed("sequence", &shape.rows.sequences),
            listed("sequence", &shape.sources)
        ),
        "the order of requests after batching or sorting, or an offset into the batch",
    );
    let mut finding = with_match(finding, &shape.rows);
    if !shape.searched_all {
        finding.evidence += " Later sequences were not searched.";
    }
    finding
}

fn with_match(mut finding: Finding, rows: &RowMatch) -> Finding {
    let (share, before, after) = (percent(rows.share), number(rows.before), number(rows.after));
    finding.evidence +=
        &format!(" That holds for {share} of the wrong rows, whose error then falls from {before} to {after}.");
    Finding {
        first_position: rows.first_position,
        sequences: rows.sequences.clone(),
        ..finding
    }
}

pub fn scaled(shape: &Scaled) -> Finding {
    let (scale, temperature) = (shape.scale, 1.0 / shape.scale);
    let extent = match shape.part {
        ScaledPart::All => String::new(),
        ScaledPart::Generated => " at generated positions".to_owned(),
        ScaledPart::Share(share) => format!(" at {} of the positions", percent(share)),
    };
    Finding {
        scale: Some(scale),
        temperature: Some(temperature),
        first_position: shape.first_position,
        sequences: shape.sequences.clone(),
        ..Finding::new(
            Pattern::Scaled,
            format!("the logits are {scale:.4} times the reference's, a temperature of {temperature:.3}"),
            format!("The candidate is the reference times {scale:.4}{extent}."),
            "logprobs taken after the temperature, a missing logit scale, or the final norm",
        )
    }
}

pub fn capped(shape: &Capped) -> Finding {
    let (capped, other) = if shape.in_candidate {
        ("candidate", "reference")
    } else {
        ("reference", "candidate")
    };
    let cap = number(shape.cap);
    Finding {
        cap: Some(shape.cap as f32),
        ..Finding::new(
            Pattern::Softcapped,
            format!("only the {capped} caps its logits, at {cap}"),
            format!("The {capped} is {cap} * tanh({other} / {cap})."),
            "the final logit soft cap in both configurations",
        )
    }
}

pub fn offset(shape: &Offset) -> Finding {
    let direction = if shape.offset > 0.0 { "high" } else { "low" };
    let gap = format!("{} nats too {direction}", number(shape.offset.abs()));
    let evidence =
        format!("The gaps between the listed logprobs are right, but in a typical row all of them are {gap}.");
    match shape.renormalised {
        Some(side) => Finding::new(
            Pattern::Truncated,
            format!(
                "the {}'s logprobs are renormalised over its likeliest tokens",
                name_of(side)
            ),
            evidence,
            "logprobs taken after top-k, top-p or min-p, or a softmax over the listed tokens alone",
        ),
        None => Finding::new(
            Pattern::Offset,
            format!("the logprobs are all {gap}"),
            evidence,
            "the softmax's denominator, which may lack a shard or include padding, or logits given in place of logprobs",
        ),
    }
}

pub fn name_of(party: Party) -> &'static str {
    match party {
        Party::Reference => "reference",
        Party::Candidate => "candidate",
    }
}

pub fn loud_ids(shape: &LoudIds) -> Finding {
    let names = match &shape.ranges[..] {
        [only] if only.len() > 1 => format!("ids {}", id_range(only)),
        ranges => listed("id", &ranges.iter().map(id_range).collect::<Vec<_>>()),
    };
    let mut evidence = format!(
        "The error at {names} is {} that of the other ids.",
        times(shape.contrast)
    );
    let mut look_at = "those rows of the output layer, added tokens, a logit bias, or padding of the vocabulary";
    if let Some(shard) = &shape.shard {
        evidence += &format!(
            " Those ids are shard {} of {}, counting from 0.",
            shard.index, shard.count
        );
        look_at = "that shard of the output layer, and how shards are gathered";
    }
    if shape.is_approximate {
        evidence += " The edges are approximate, as a golden keeps the vocabulary in 256 blocks.";
    }
    Finding {
        ids: Some([shape.widest.start as u32, shape.widest.end as u32 - 1]),
        ..Finding::new(
            Pattern::VocabularyRange,
            format!("the error sits in {names}"),
            evidence,
            look_at,
        )
    }
}

fn id_range(ids: &Range<usize>) -> String {
    if ids.len() == 1 {
        ids.start.to_string()
    } else {
        format!("{} to {}", ids.start, ids.end - 1)
    }
}

pub fn skewed(cause: SkewCause, skew: &Skew) -> Finding {
    let name = |role| match role {
        Skewed::Sampler => "candidate",
        Skewed::Rescorer => "reference",
    };
    let words = skew_in_words(cause, skew, name);
    Finding {
        temperature: words.temperature,
        ..Finding::new(words.pattern, words.summary, words.evidence, words.look_at)
    }
}
