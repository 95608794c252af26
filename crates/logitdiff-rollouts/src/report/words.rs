//! Faults, doubts and passes in words. A ratio is of a part's typical error to that of the correct part of the batch,
//! unless its sentence names a baseline.

use super::body::Finding;
use crate::assess::{Assessment, Axis, Doubt, Fault, Floor, Role, Spot};
use crate::batch::Batch;
use crate::limits;
use logitdiff_core::Pattern;
use logitdiff_core::Verdict;
use logitdiff_core::internal::judge::{Skew, SkewCause, Skewed};
use logitdiff_core::internal::skew_in_words;
use logitdiff_core::internal::wording::{count, listed, number, percent, times};
use logitdiff_files::{Flag, Spelling};

const LISTED_SEQUENCES: usize = 256;
const STALE_WEIGHTS: &str = "the update of the sampler's weights, and any change of its kernels, cache or precision";

fn name_of(side: Role) -> &'static str {
    match side {
        Role::Trainer => "trainer",
        Role::Sampler => "sampler",
    }
}

pub fn finding(fault: &Fault, batch: &Batch) -> Finding {
    let mut finding = match fault {
        &Fault::NonFinite { side, tokens, first } => non_finite(side, tokens, first, batch),
        Fault::Unfilled { side, sequences } => unfilled(*side, sequences),
        &Fault::Shifted { shift, before, after } => shifted(shift, before, after),
        Fault::ShiftedBySequence { sequences, shifts } => Finding {
            sequences: sequences.clone(),
            ..Finding::new(
                Pattern::Shifted,
                "the trainer's logprobs are shifted, by another number of tokens in each sequence".to_owned(),
                format!(
                    "The sides agree in {} after {}.",
                    listed("sequence", sequences),
                    listed("shift", shifts)
                ),
                "whether one side pads on the left and the other on the right, and where the response is cut from the sequence",
            )
        },
        Fault::Skewed { cause, skew } => skewed(*cause, skew),
        Fault::Sequences { sequences, ratio } => some_sequences(sequences, *ratio, batch),
        Fault::Ranks {
            ranks,
            sequences,
            ratio,
        } => Finding {
            ranks: ranks.clone(),
            sequences: sequences.clone(),
            ..Finding::new(
                Pattern::SomeSequences,
                format!(
                    "the error on {} is {} that of the other ranks",
                    listed("rank", ranks),
                    times(*ratio)
                ),
                format!(
                    "That affects {} of the step's {}.",
                    sequences.len(),
                    count(batch.responses.len(), "sequence")
                ),
                "that rank's weights and device, and the engine that serves it",
            )
        },
        Fault::Onset {
            axis,
            from,
            sequences,
            ratio,
        } => onset(*axis, *from, sequences, *ratio),
        &Fault::Growth { ratio } => Finding::new(
            Pattern::PositionDependent,
            format!(
                "the error grows along the responses, to {} its level where it is lowest",
                times(ratio)
            ),
            "It rises gradually with the position, and does not jump at any one.".to_owned(),
            "the precision of the cache, RoPE's settings on each side, and kernels for long contexts",
        ),
        &Fault::Column { position, ratio } => Finding {
            positions: vec![position],
            ..Finding::new(
                Pattern::Isolated,
                format!("position {position} is wrong across the responses"),
                format!("Its error is {} that of the other positions.", times(ratio)),
                "the edge of a prefill chunk or a cache block, and how prompt and response are joined",
            )
        },
        Fault::Tokens { spots, limit } => tokens(spots, *limit, batch),
        Fault::Zeros { side, spots } => zeros(*side, spots, batch),
        &Fault::Penalised { side, gap } => Finding {
            side: Some(name_of(side)),
            ..Finding::new(
                Pattern::Penalised,
                format!("the {} penalises tokens that have occurred before", name_of(side)),
                format!(
                    "Against new tokens of the same probability, its logprobs of repeated ones are lower by {}.",
                    number(gap)
                ),
                "a repetition or presence penalty, which an engine may take from the model's generation_config.json",
            )
        },
        &Fault::BestToken { side } => Finding {
            side: Some(name_of(side)),
            ..Finding::new(
                Pattern::Uniform,
                format!(
                    "the {} logs the likeliest token's logprob, not the sampled one's",
                    name_of(side)
                ),
                "The sides agree wherever the sampled token is the likeliest. Elsewhere that side is far higher."
                    .to_owned(),
                "how the logprob is taken from the engine's list: by the token's id, and not as the first entry",
            )
        },
        &Fault::Fading { ratio } => Finding::new(
            Pattern::Fading,
            format!(
                "the error starts at {} its later level, and fades along the responses",
                times(ratio)
            ),
            "The first tokens depend most on the prompt, and later ones on the response itself.".to_owned(),
            "whether both sides read the same prompt: its template, its truncation, and its pairing with the response",
        ),
        &Fault::TurnStarts { ratio } => Finding::new(
            Pattern::Isolated,
            "the first token of the later turns is wrong".to_owned(),
            format!("Its error is {} that of all tokens.", times(ratio)),
            "how turns are joined: the template's text between them, and which logprob goes with a turn's first token",
        ),
        &Fault::Louder { ratio, limit, is_drift } => {
            let other = if is_drift {
                "that of the job's first steps"
            } else {
                "the baseline's"
            };
            Finding::new(
                Pattern::Uniform,
                format!("the error is {} {other}", times(ratio)),
                format!(
                    "The limit is {}. The error is larger all over the batch, and no pattern in it points to a cause.",
                    times(limit)
                ),
                STALE_WEIGHTS,
            )
        }
        &Fault::HeavierTail { share } => Finding::new(
            Pattern::Uniform,
            "large errors are more frequent than in the baseline".to_owned(),
            format!(
                "{} of the tokens have an error that at most 1% of the baseline's reach.",
                percent(share)
            ),
            "whether both sides choose the same experts. Routing replay makes them do so",
        ),
        Fault::Unrelated => Finding::new(
            Pattern::Uniform,
            "the two sides have nothing to do with each other".to_owned(),
            "They differ as much as the logprobs of two different tokens do.".to_owned(),
            "whether the sequences are in one order on both sides, and whether both load the same model",
        ),
    };
    finding.sequences.truncate(LISTED_SEQUENCES);
    finding
}

fn place_of(spot: Spot, batch: &Batch) -> (usize, u32) {
    let response = &batch.responses[spot.response];
    (response.number, response.tokens[spot.token].position)
}

fn non_finite(side: Role, tokens: usize, first: Spot, batch: &Batch) -> Finding {
    let (sequence, position) = place_of(first, batch);
    Finding {
        side: Some(name_of(side)),
        first_position: Some(position),
        sequences: vec![sequence],
        ..Finding::new(
            Pattern::NonFinite,
            format!(
                "the {}'s logprob is NaN or infinite for {}",
                name_of(side),
                count(tokens, "token")
            ),
            format!("The first is at position {position} of sequence {sequence}, which the loss mask does not hide."),
            "an overflow on that side, a token that it masks out of the vocabulary, or the loss mask",
        )
    }
}

fn unfilled(side: Role, sequences: &[usize]) -> Finding {
    Finding {
        side: Some(name_of(side)),
        sequences: sequences.to_vec(),
        ..Finding::new(
            Pattern::SomeSequences,
            format!(
                "the {}'s logprobs were never filled in for {}",
                name_of(side),
                count(sequences.len(), "sequence")
            ),
            format!(
                "They are all 0 in {}, though the loss mask does not hide those tokens.",
                listed("sequence", sequences)
            ),
            "requests that were aborted or resumed, and micro-batches that were skipped",
        )
    }
}

fn shifted(shift: i64, before: f32, after: f32) -> Finding {
    let direction = if shift > 0 { "early" } else { "late" };
    Finding {
        shift: Some(shift),
        ..Finding::new(
            Pattern::Shifted,
            format!(
                "the trainer's logprobs come {} {direction}",
                count(shift.unsigned_abs() as usize, "token")
            ),
            format!(
                "With that shift undone, the mean difference of the logprobs falls from {} to {}.",
                number(before),
                number(after)
            ),
            "where logits are paired with their tokens, and where the response is cut from the sequence",
        )
    }
}

fn skewed(cause: SkewCause, skew: &Skew) -> Finding {
    let name = |side| {
        name_of(if side == Skewed::Sampler {
            Role::Sampler
        } else {
            Role::Trainer
        })
    };
    let words = skew_in_words(cause, skew, name);
    let finding = Finding::new(words.pattern, words.summary, words.evidence, words.look_at);
    Finding {
        side: words.side,
        temperature: words.temperature,
        mass: words.mass,
        ..finding
    }
}

fn some_sequences(sequences: &[usize], ratio: f32, batch: &Batch) -> Finding {
    Finding {
        sequences: sequences.to_vec(),
        ..Finding::new(
            Pattern::SomeSequences,
            format!(
                "the error in {} of {} is {} that of the others",
                sequences.len(),
                count(batch.responses.len(), "sequence"),
                times(ratio)
            ),
            format!("The larger error is in {}.", listed("sequence", sequences)),
            "what those share: padding, packing, a micro-batch, a prefix in the cache, or one engine's weights",
        )
    }
}

fn onset(axis: Axis, from: u32, sequences: &[usize], ratio: f32) -> Finding {
    let (place, look_at) = match axis {
        Axis::Turn => (
            format!("turn {from}, counting from 0"),
            "whether the trainer reads the tokens that the sampler read: templates, re-tokenising, dropped reasoning",
        ),
        Axis::Response => (
            format!("position {from} of the responses"),
            "the sampler's cache at that step of decoding: preemption, or new weights over an old cache",
        ),
        Axis::Sequence => (
            format!("position {from}, counting the prompt"),
            "a sliding window, a cache block, a maximum length or RoPE scaling that only one side has",
        ),
    };
    Finding {
        first_turn: (axis == Axis::Turn).then_some(from),
        first_position: (axis != Axis::Turn).then_some(from),
        axis: Some(axis),
        sequences: sequences.to_vec(),
        ..Finding::new(
            Pattern::Onset,
            format!("the error rises to {} its earlier level at {place}", times(ratio)),
            format!(
                "It jumps there in {}, and stays high.",
                count(sequences.len(), "sequence")
            ),
            look_at,
        )
    }
}

fn places_of(spots: &[Spot], batch: &Batch) -> (Vec<usize>, Vec<u32>) {
    spots
        .iter()
        .take(LISTED_SEQUENCES)
        .map(|&spot| place_of(spot, batch))
        .unzip()
}

fn zeros(side: Role, spots: &[Spot], batch: &Batch) -> Finding {
    let (sequences, positions) = places_of(spots, batch);
    Finding {
        side: Some(name_of(side)),
        sequences,
        positions,
        ..Finding::new(
            Pattern::Isolated,
            format!(
                "the {}'s logprob is exactly 0 for {}",
                name_of(side),
                count(spots.len(), "unlikely token")
            ),
            "The other side gives each a probability under 37%, so the 0 is a placeholder.".to_owned(),
            "tokens that were added after sampling, such as an EOS, and values that were left out or filtered. The loss mask should hide them",
        )
    }
}

fn tokens(spots: &[Spot], limit: f32, batch: &Batch) -> Finding {
    let (sequences, positions) = places_of(spots, batch);
    Finding {
        sequences,
        positions,
        ..Finding::new(
            Pattern::Isolated,
            format!(
                "the sides disagree on {}, and agree around them",
                count(spots.len(), "token")
            ),
            format!(
                "Their logprobs differ by more than {}, which is the most that this batch's noise explains.",
                number(limit)
            ),
            "those tokens: forced, inserted or re-tokenised ones that the mask should hide, or a failing kernel",
        )
    }
}

/// A clause, and a sentence with the next step.
pub fn doubt(doubt: &Doubt, assessment: &Assessment, batch: &Batch, spelling: Spelling) -> (String, String) {
    let (precision, baseline) = (
        Flag::named("precision").spelled(spelling),
        Flag::named("baseline").spelled(spelling),
    );
    let (reason, next_step): (String, &str) = match *doubt {
        Doubt::AllMasked => (
            "the loss mask hides every token".to_owned(),
            "Give a batch that was trained on, or check which mask it is.",
        ),
        Doubt::Unfilled(side) => (
            format!(
                "the {}'s logprobs were never filled in: all are 0 or NaN",
                name_of(side)
            ),
            if side == Role::Trainer {
                batch.trainer_setting
            } else {
                batch.sampler_setting
            },
        ),
        Doubt::TooFewTokens(tokens) => (
            format!(
                "too few tokens can show an error: all but {} have a probability near 1",
                tokens
            ),
            "Give a larger batch.",
        ),
        Doubt::Loud { limit, has_baseline } => (
            format!(
                "the KL estimate k3 is {}{}, and healthy jobs stay under {}",
                number(assessment.metrics.k3),
                if has_baseline { ", much as in the baseline" } else { "" },
                number(limit)
            ),
            if has_baseline {
                &format!(
                    "Check that the sampler gets the trainer's weights. If it is quantised, say so with {precision}."
                )
            } else {
                &format!(
                    "Stale weights look like this, and so may a noisy model. To tell them apart, give a step that is known to be good as {baseline}."
                )
            },
        ),
        Doubt::ManyOutliers(tokens) => (
            format!(
                "the logprobs of {} differ by over a nat, which is more than healthy jobs have",
                count(tokens, "token")
            ),
            "Look at the worst tokens. In a mixture of experts, routing replay removes such outliers.",
        ),
        Doubt::TwoGroups { sequences, ratio } => (
            format!(
                "the error in {} is {} that of the others, with none in between",
                count(sequences, "sequence"),
                times(ratio)
            ),
            "If they are of another task, check each task's sequences apart. If not, look at padding, packing and the engines.",
        ),
        Doubt::Drift(ratio) => (
            format!("the error has grown to {} that of the job's first steps", times(ratio)),
            "Sharper logits may explain that. To rule out stale weights, restart the sampler from the trainer's, and check one step.",
        ),
        Doubt::UnsoundBaseline => (
            "the baseline has a fault of its own, or too few tokens".to_owned(),
            "Check it alone to see which, and give another.",
        ),
    };
    (reason, next_step.to_owned())
}

pub fn pass(assessment: &Assessment) -> String {
    let k3 = number(assessment.metrics.k3);
    match (assessment.verdict, assessment.ratio) {
        (Verdict::Identical, _) => "both sides hold the same logprobs".to_owned(),
        (_, Some(ratio)) => {
            format!(
                "the trainer matches the sampler: the KL estimate k3 is {k3}, and the error {} the baseline's",
                times(ratio)
            )
        }
        _ => format!("the trainer matches the sampler: the KL estimate k3 is {k3}, with no pattern of a bug"),
    }
}

/// The faults that are too small for a pass to rule out.
pub fn power(assessment: &Assessment, floor: &Floor) -> Option<String> {
    if assessment.verdict == Verdict::Identical {
        return Some("That is true on-policy training, unless one side was copied from the other.".to_owned());
    }
    let loss = percent((100.0 * f64::from(assessment.skew?.least_loss)).ceil() / 100.0);
    let nats = limits::UNRELATED_NATS;
    let mut sentences = format!(
        "This check can miss a top-p or top-k that cuts under {loss} of the probability, and single tokens whose \
         logprobs differ by under {nats}."
    );
    if floor.baseline.is_none() {
        sentences += " Without a baseline, it can also miss weights that are a little stale.";
    }
    Some(sentences)
}
