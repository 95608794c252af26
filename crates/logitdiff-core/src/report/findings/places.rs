//! Findings that say where the error is above the noise: at single positions, from a position on, in some sequences,
//! more and more, or everywhere.
//!
//! In each function, `noise` names what the ratios are to, such as "the assumed noise".

use crate::explain::{Growth, Isolated, Lengths, Onset, Pattern, SomeSequences, Uniform, is_round};
use crate::judge::Test;
use crate::report::body::Finding;
use crate::wording::{count, listed, number, times};

const LISTED_POSITIONS: usize = 64;

pub fn isolated(shape: &Isolated, noise: &str) -> Finding {
    let (places, ratio, first) = (
        listed("position", &shape.positions),
        times(shape.ratio),
        shape.positions[0],
    );
    let sequences = listed("sequence", &shape.sequences);
    let mut evidence = format!(
        "In {sequences}, the error at {places} is {ratio} {noise}, and the positions on either side are correct."
    );
    if let Some(period) = shape.period {
        evidence += &format!(" They come every {period} positions.");
    }
    if shape.is_stale {
        evidence += " Each wrong row equals the reference's row one position earlier.";
    }
    let look_at = match shape.period {
        _ if shape.is_stale => {
            "an output buffer that is read before it is written, as can happen with CUDA graphs".to_owned()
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
    let summary = format!("{places} {verb} {ratio} {noise}, between correct neighbours");
    Finding {
        first_position: Some(first),
        positions: shape.positions.iter().take(LISTED_POSITIONS).copied().collect(),
        sequences: shape.sequences.clone(),
        period: shape.period,
        ..Finding::new(Pattern::Isolated, summary, evidence, look_at)
    }
}

pub fn onset(shape: &Onset, noise: &str) -> Finding {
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
        2 if reaching == 2 => "Both sequences that are long enough go wrong".to_owned(),
        all if all == reaching && all > 1 => format!("All {} that are long enough go wrong", count(all, "sequence")),
        1 => format!("Sequence {} goes wrong", shape.sequences[0]),
        _ => format!(
            "Of the {reaching} that are long enough, {} go wrong",
            listed("sequence", &shape.sequences)
        ),
    };
    let before = if shape.was_clean { "clean" } else { "a smaller error" };
    let later = if shape.recovers {
        "fades again later"
    } else {
        "stays high"
    };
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

pub fn some_sequences(shape: &SomeSequences, noise: &str) -> Finding {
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

pub fn growth(shape: &Growth, noise: &str) -> Finding {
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

pub fn uniform(shape: &Uniform, noise: &str) -> Finding {
    let (overall, size, limit) = (times(shape.ratio), shape.evidence.size, shape.evidence.limit);
    let (summary, mut evidence) = match shape.evidence.test {
        Test::Size => (
            format!("{overall} {noise} throughout"),
            format!(
                "The error is {overall} {noise}, and the limit is {}. No pattern in it points to a cause.",
                times(limit)
            ),
        ),
        Test::Slope => (
            "part of the error is proportional to the logits".to_owned(),
            format!(
                "A line fitted to the error against the reference's logits has a slope of {}, and noise gives less than {}.",
                number(size),
                number(limit)
            ),
        ),
        Test::Skew => (
            "one run's logprobs of the generated tokens are consistently higher".to_owned(),
            "Noise, however large, would not favour one run by so much.".to_owned(),
        ),
        Test::Offset => (
            "the listed tokens' probabilities add up to another total than the reference's".to_owned(),
            format!(
                "The logarithm of that total is off by {}, and noise gives less than {}.",
                number(size),
                number(limit)
            ),
        ),
        _ => {
            let (size, limit) = (times(size), times(limit));
            (
                format!("parts of the run reach {size} {noise}"),
                format!(
                    "In the worst part, the error is {size} {noise}, and the limit is {limit}. Over the whole run it is {overall}."
                ),
            )
        }
    };
    let mut look_at = "weights, activations and norms. To find the first bad layer, record both runs with their layers";
    if shape.spares_first_position {
        evidence += " Position 0, which attends only to itself, is clean.";
        look_at = "attention first: RoPE, the mask, the scale and the order of heads. To find the bad layer, record both runs with their layers";
    }
    Finding::new(Pattern::Uniform, summary, evidence, look_at)
}
