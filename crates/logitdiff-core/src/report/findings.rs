//! Findings in words: what was seen, the evidence for it, and where to look.

use std::ops::Range;

use super::body::Finding;
use super::sampled::skew_in_words;
use crate::explain::{
    self, Capped, Explanation, Growth, Hint, Isolated, Lengths, LoudIds, NonFinite, Offset, Onset, Party, Pattern,
    RowMatch, Scaled, ScaledPart, Shape, Shifted, SomeSequences, Swapped, Uniform, is_round,
};
use crate::judge::{Channel, Skew, SkewCause, Skewed, Test};
use crate::run::UNKNOWN_TOKEN;
use crate::verdict::Opinion;
use crate::wording::{count, listed, number, percent, times};

const LISTED_POSITIONS: usize = 64;

pub fn findings(explanation: &Explanation, opinion: &Opinion) -> Vec<Finding> {
    let is_measured = opinion.floor.is_measured();
    let mut findings: Vec<Finding> = explanation
        .findings
        .iter()
        .map(|finding| say(finding, is_measured))
        .collect();
    let Some(first) = findings.first_mut() else {
        return findings;
    };
    if let Some(layers) = &opinion.layers
        && first.pattern == Pattern::Uniform
    {
        first.look_at = match &layers.divergence {
            Some(divergence) => format!("{}: its weights, activations and norms", divergence.state.place()),
            None if !is_measured => "the layers, with a baseline that holds them too".to_owned(),
            None => "what follows the last layer: the final norm and the output layer".to_owned(),
        };
    }
    for hint in &explanation.hints {
        if let Hint::CoarserPrecision(precision) = hint {
            first.look_at = format!(
                "the precision first, as the error is the size of {precision}. Otherwise {}",
                first.look_at
            );
        }
    }
    findings
}

fn say(finding: &explain::Finding, floor_is_measured: bool) -> Finding {
    let noise = match (floor_is_measured, finding.channel) {
        (true, Channel::Rms) => "the noise",
        (true, Channel::Peak) => "the noise in single logits",
        (false, Channel::Rms) => "the assumed noise",
        (false, Channel::Peak) => "the assumed noise in single logits",
    };
    let said = match &finding.shape {
        Shape::NonFinite(shape) => non_finite(shape),
        Shape::Shifted(shape) => shifted(shape),
        Shape::Swapped(shape) => swapped(shape),
        Shape::Scaled(shape) => scaled(shape),
        Shape::Capped(shape) => capped(shape),
        Shape::Offset(shape) => offset(shape),
        Shape::Skewed(cause, skew) => skewed(*cause, skew),
        Shape::LoudIds(shape) => loud_ids(shape),
        Shape::Isolated(shape) => isolated(shape, noise),
        Shape::Onset(shape) => onset(shape, noise),
        Shape::SomeSequences(shape) => some_sequences(shape, noise),
        Shape::Growth(shape) => growth(shape, noise),
        Shape::Uniform(shape) => uniform(shape, noise),
    };
    Finding {
        remaining: finding.remaining,
        ..said
    }
}

fn non_finite(shape: &NonFinite) -> Finding {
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
        "The candidate first has {what} at position {position} of sequence {sequence}{at_ids}. That or the like is in \
         {rows} of {}.",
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

fn shifted(shape: &Shifted) -> Finding {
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
        "logits paired with labels, a BOS or padding on one side, or a buffer read a step late",
    );
    Finding {
        shift: Some(shift),
        ..with_match(finding, &shape.rows)
    }
}

fn swapped(shape: &Swapped) -> Finding {
    let pairs = shape.rows.sequences.iter().zip(&shape.sources);
    let pairs: Vec<String> = pairs
        .map(|(sequence, source)| format!("{sequence} for {source}"))
        .collect();
    let finding = Finding::new(
        Pattern::SequencesSwapped,
        format!(
            "sequence {} holds the logits of sequence {}",
            shape.rows.sequences[0], shape.sources[0]
        ),
        format!(
            "The candidate's sequences match other sequences of the reference: {}.",
            listed("pair", &pairs)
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
        &format!(" That fits {share} of the wrong rows, and takes their error from {before} to {after}.");
    Finding {
        first_position: rows.first_position,
        sequences: rows.sequences.clone(),
        ..finding
    }
}

fn scaled(shape: &Scaled) -> Finding {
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

fn capped(shape: &Capped) -> Finding {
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

fn offset(shape: &Offset) -> Finding {
    let direction = if shape.offset > 0.0 { "high" } else { "low" };
    let gap = format!("{} nats too {direction}", number(shape.offset.abs()));
    let evidence = format!("The listed logprobs are right among themselves, but in the median row all are {gap}.");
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
            "the softmax's sum: a shard or padding in it, or logits given in place of logprobs",
        ),
    }
}

pub fn name_of(party: Party) -> &'static str {
    match party {
        Party::Reference => "reference",
        Party::Candidate => "candidate",
    }
}

fn loud_ids(shape: &LoudIds) -> Finding {
    let name = |ids: &Range<usize>| {
        if ids.len() == 1 {
            ids.start.to_string()
        } else {
            format!("{} to {}", ids.start, ids.end - 1)
        }
    };
    let names = match &shape.ranges[..] {
        [only] if only.len() > 1 => format!("ids {}", name(only)),
        ranges => listed("id", &ranges.iter().map(name).collect::<Vec<_>>()),
    };
    let mut evidence = format!(
        "The error at {names} is {} that of the other ids.",
        times(shape.contrast)
    );
    let mut look_at = "those rows of the output layer, added tokens, a logit bias, or padding of the vocabulary";
    if let Some(shard) = &shape.shard {
        evidence += &format!(" That is shard {} of {}, from 0.", shard.index, shard.count);
        look_at = "that shard of the output layer, and how shards are gathered";
    }
    if shape.is_approximate {
        evidence += " A golden knows ids only to a 256th of the vocabulary.";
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

fn isolated(shape: &Isolated, noise: &str) -> Finding {
    let (places, ratio, first) = (
        listed("position", &shape.positions),
        times(shape.ratio),
        shape.positions[0],
    );
    let sequences = listed("sequence", &shape.sequences);
    let mut evidence =
        format!("In {sequences}, the error at {places} is {ratio} {noise}, and the neighbours are sound.");
    if let Some(period) = shape.period {
        evidence += &format!(" They come every {period} positions.");
    }
    if shape.is_stale {
        evidence += " Each wrong row is the reference's previous one.";
    }
    let look_at = match shape.period {
        _ if shape.is_stale => {
            "an output buffer that is read before it is written, as with a replayed graph".to_owned()
        }
        Some(period) => format!("the edges of prefill chunks or cache blocks of {period} tokens"),
        None if first == 0 => "the first token: BOS, padding, or a row left by another request".to_owned(),
        None if is_round(first + 1) => {
            format!(
                "the last row of a prefill chunk or a cache block that ends at {}",
                first + 1
            )
        }
        None if is_round(first) => format!("the first row of a prefill chunk or a cache block that starts at {first}"),
        None => "how rows are gathered and written out: later positions attend to this one and are right".to_owned(),
    };
    let verb = if shape.positions.len() == 1 { "is" } else { "are" };
    let summary = format!("{places} {verb} {ratio} {noise}, between sound neighbours");
    Finding {
        first_position: Some(first),
        positions: shape.positions.iter().take(LISTED_POSITIONS).copied().collect(),
        sequences: shape.sequences.clone(),
        period: shape.period,
        ..Finding::new(Pattern::Isolated, summary, evidence, look_at)
    }
}

fn onset(shape: &Onset, noise: &str) -> Finding {
    let &Onset {
        first, last, reaching, ..
    } = shape;
    let (place, look_at) = if shape.is_at_generation {
        let look_at = "the decode path: the KV cache, position ids and kernels for single tokens";
        ("where generation starts".to_owned(), look_at.to_owned())
    } else if first != last {
        let look_at = "what changes there in each sequence: the start of decoding, a cache hit or a special token";
        (format!("at positions from {first} to {last}"), look_at.to_owned())
    } else {
        let size = if is_round(first) {
            format!("of {first} tokens")
        } else {
            format!("that ends at {first}, or the token there")
        };
        (
            format!("at position {first}"),
            format!("a sliding window, a prefill chunk or a cache block {size}"),
        )
    };
    let who = match shape.sequences.len() {
        2 if reaching == 2 => "Both sequences that get so far break".to_owned(),
        all if all == reaching && all > 1 => format!("All {} that get so far break", count(all, "sequence")),
        1 => format!("Sequence {} breaks", shape.sequences[0]),
        _ => format!(
            "Of {reaching} that get so far, {} break",
            listed("sequence", &shape.sequences)
        ),
    };
    let before = if shape.was_clean { "clean" } else { "quieter" };
    let later = if shape.recovers { "fades again later" } else { "stays" };
    Finding {
        first_position: Some(first),
        sequences: shape.sequences.clone(),
        ..Finding::new(
            Pattern::Onset,
            format!(
                "{before} up to position {}, then {} {noise}",
                first - 1,
                times(shape.ratio)
            ),
            format!("{who} {place}, and the error {later}."),
            look_at,
        )
    }
}

fn some_sequences(shape: &SomeSequences, noise: &str) -> Finding {
    let (which, look_at) = match shape.lengths {
        Lengths::Shorter => (
            " They are the shorter ones.",
            "padding: the attention mask and the position ids",
        ),
        Lengths::Longer => (
            " They are the longer ones.",
            "what switches with the length, such as RoPE scaling or a kernel, and the mask",
        ),
        Lengths::Mixed => (
            "",
            "batching: offsets into the batch, cache slots, padding, or an adapter on some requests",
        ),
    };
    let wrong = shape.sequences.len();
    let verb = if wrong == 1 { "is" } else { "are" };
    Finding {
        first_position: shape.first_position,
        sequences: shape.sequences.clone(),
        ..Finding::new(
            Pattern::SomeSequences,
            format!(
                "{} {noise} in {}, and clean elsewhere",
                times(shape.ratio),
                listed("sequence", &shape.sequences)
            ),
            format!(
                "{wrong} of {} {verb} wrong from the start.{which}",
                count(shape.of_sequences, "sequence")
            ),
            look_at,
        )
    }
}

fn growth(shape: &Growth, noise: &str) -> Finding {
    let Growth {
        early_end, late_start, ..
    } = shape;
    let (early, late) = (times(shape.early_ratio), times(shape.late_ratio));
    let opening = if shape.starts_clean {
        "Position 0, which attends only to itself, is clean. "
    } else {
        ""
    };
    Finding::new(
        Pattern::PositionDependent,
        format!("the error grows with position, to {late} {noise}"),
        format!(
            "{opening}The error is {early} {noise} up to position {early_end}, and {late} past position {late_start}."
        ),
        "attention: RoPE (its base, scaling, layout and precision), position ids, the mask, the scale or a head",
    )
}

fn skewed(cause: SkewCause, skew: &Skew) -> Finding {
    let name = |side| {
        name_of(if side == Skewed::Sampler {
            Party::Candidate
        } else {
            Party::Reference
        })
    };
    let words = skew_in_words(cause, skew, name);
    Finding {
        temperature: words.temperature,
        ..Finding::new(words.pattern, words.summary, words.evidence, words.look_at)
    }
}

fn uniform(shape: &Uniform, noise: &str) -> Finding {
    let (overall, size, limit) = (times(shape.ratio), shape.evidence.size, shape.evidence.limit);
    let (summary, mut evidence) = match shape.evidence.test {
        Test::Size => (
            format!("{overall} {noise} throughout"),
            format!(
                "The error is {overall} {noise}, where {} would fail, and has no telling shape.",
                times(limit)
            ),
        ),
        Test::Slope => (
            "the error leans with the logits".to_owned(),
            format!(
                "Its slope against them is {}, where noise stays under {}.",
                number(size),
                number(limit)
            ),
        ),
        Test::Skew => (
            "the generated tokens' logprobs lean to one side".to_owned(),
            "Noise of any size would not make them do so.".to_owned(),
        ),
        Test::Offset => (
            "the listed logprobs do not hold the reference's probability".to_owned(),
            format!(
                "Their sum is off by {} nats, where noise stays under {}.",
                number(size),
                number(limit)
            ),
        ),
        _ => {
            let (size, limit) = (times(size), times(limit));
            (
                format!("parts of the run reach {size} {noise}"),
                format!("The loudest part is {size} {noise}, where {limit} would fail. Overall it is {overall}."),
            )
        }
    };
    let mut look_at = "weights, activations and norms. Runs that hold their layers name the first bad one";
    if shape.spares_first_position {
        evidence += " Position 0, which attends only to itself, is clean.";
        look_at = "attention first: RoPE, the mask, the scale and the order of heads. Runs that hold their layers name the bad one";
    }
    Finding::new(Pattern::Uniform, summary, evidence, look_at)
}
