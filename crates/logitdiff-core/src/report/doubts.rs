//! Doubts and partings in words.

use super::body::PartingReport;
use crate::floor::Floor;
use crate::judge::{Evidence, Place, Test};
use crate::measure::Setup;
use crate::precision::Precision;
use crate::verdict::{BaselineFault, Doubt, FlipLike, JudgedParting, PartingKind};
use crate::wording::{capitalised, count, listed, number, percent, times};

pub struct Said {
    /// A clause.
    pub reason: String,
    /// A sentence.
    pub next_step: &'static str,
}

/// A report gives one next step: that of its first finding, or else of its first doubt.
pub fn sentences(doubts: &[Said], gives_next_step: bool) -> Vec<String> {
    let mut sentences: Vec<String> = doubts
        .iter()
        .map(|doubt| format!("{}.", capitalised(&doubt.reason)))
        .collect();
    if let Some((sentence, doubt)) = sentences.first_mut().zip(doubts.first()).filter(|_| gives_next_step) {
        *sentence += &format!(" {}", doubt.next_step);
    }
    sentences
}

pub fn say(doubt: &Doubt, setup: &Setup, floor: &Floor) -> Said {
    let precision = floor.precision;
    match doubt {
        Doubt::BrokenReference { sequence, position } => Said {
            reason: format!("the reference holds NaN or infinity at position {position} of sequence {sequence}"),
            next_step: "Mend the reference first. If those rows are padding, save an attention_mask.",
        },
        Doubt::OtherInputs { sequence, parting } => Said {
            reason: format!("in sequence {sequence} {}", parting.describe()),
            next_step: "Rows from there on have other contexts, and were not compared. Give both runs the same token ids.",
        },
        Doubt::MissingSequences(sequences) => Said {
            reason: format!(
                "the candidate does not score the reference's {}",
                listed("sequence", sequences)
            ),
            next_step: "Score every sequence, or give a reference with only those that the candidate has.",
        },
        Doubt::MostlyUnscored {
            sequence,
            compared,
            expected,
        } => Said {
            reason: format!(
                "only {compared} of about {expected} positions of sequence {sequence} are scored by both runs"
            ),
            next_step: "Check that the run is whole. If only its start is meant, give --token-size.",
        },
        Doubt::CutVocabulary { mass, width } => Said {
            reason: format!(
                "the reference puts {} of its probability on ids from {width} on, which are not in {}",
                percent(*mass),
                setup.candidate.name
            ),
            next_step: "Look for a lost shard or added tokens. If those ids are padding, cut them off the reference.",
        },
        Doubt::OnlyFirstPositions => Said {
            reason: "only position 0 was compared, which attends to nothing but itself".to_owned(),
            next_step: "Compare longer sequences.",
        },
        Doubt::BlankRows { blank, of_rows } => Said {
            reason: format!(
                "{blank} of {} say nothing: their values are all equal, or their token is certain",
                count(*of_rows, "row")
            ),
            next_step: "Check that the runs hold the model's own scores, from before sampling.",
        },
        Doubt::ExtraVocabulary { mass, width } => Said {
            reason: format!(
                "ids from {width} on, which are not in {}, take {} of the candidate's probability or hold NaN",
                setup.reference.name,
                percent(*mass)
            ),
            next_step: "If the engine never samples those ids, cut them off or mask them. Otherwise it is a bug.",
        },
        Doubt::UnknownPrecision { finest, is_partly_fp32 } => {
            let evidence = if *is_partly_fp32 {
                "part of the run matches as in fp32"
            } else {
                "nothing says that the candidate uses it"
            };
            Said {
                reason: format!("the error is too large for {finest} and needs at least {precision}, but {evidence}"),
                next_step: "Give the candidate's arithmetic with --precision. An f16 KV cache or TF32 counts as fp16.",
            }
        }
        Doubt::Baseline(fault) => baseline(fault, precision),
        Doubt::UnfadedEcho { sequence, flip, from } => Said {
            reason: format!(
                "in sequence {sequence}, the error from position {from} on is more than the near tie at {flip} leaves"
            ),
            next_step: "Change the prompt before that tie, so that both runs choose the same experts.",
        },
        Doubt::FlipLike(like @ FlipLike::LoudEcho) => Said {
            reason: flip_like(*like),
            next_step: "Compare in fp32, where flips are rare, or on more sequences.",
        },
        Doubt::FlipLike(like) => Said {
            reason: flip_like(*like),
            next_step: "Record both runs with their layers, to judge the routers. In a dense model it is a bug.",
        },
        Doubt::Borderline(evidence) => borderline(evidence, floor),
        Doubt::DivergentLayer(state) => Said {
            reason: format!("{} leaves the noise, though the logits do not", state.place()),
            next_step: "Check that both runs save the same tensors, or compare in fp32.",
        },
        Doubt::UnjudgedParting { sequence } => Said {
            reason: format!("the generations of sequence {sequence} part, and not on a tie"),
            next_step: "Record top logprobs, or score one side's tokens with the other.",
        },
        Doubt::QuietBaseline { ratio } => Said {
            reason: format!(
                "the error is {} the baseline's, but the baseline is too quiet for {precision}",
                times(*ratio)
            ),
            next_step: "Give a baseline in the candidate's precision, or the precision that this one has.",
        },
        Doubt::CleanStart => Said {
            reason: format!("the error is the size of {precision}, but position 0 matches as in fp32"),
            next_step: "Say which it is with --precision. In fp32, look at RoPE, the mask and the attention scale.",
        },
        Doubt::TooFewLogprobs(logprobs) => Said {
            reason: format!("{} cannot tell noise from a bug", count(*logprobs, "logprob")),
            next_step: "Compare more positions, or top logprobs.",
        },
    }
}

fn baseline(fault: &BaselineFault, precision: Precision) -> Said {
    match fault {
        BaselineFault::OtherTokens { sequence, parting } => Said {
            reason: format!(
                "the baseline was given other tokens: in sequence {sequence} {}",
                parting.describe()
            ),
            next_step: "Record it again on the reference's token ids.",
        },
        BaselineFault::NotFinite { sequence, position } => Said {
            reason: format!(
                "the baseline holds NaN, infinity or other masks at position {position} of sequence {sequence}"
            ),
            next_step: "Give a baseline that is correct.",
        },
        BaselineFault::Coarser => Said {
            reason: format!("the baseline is coarser than {precision}, so it does not show that noise"),
            next_step: "Give a baseline in the candidate's precision.",
        },
        BaselineFault::Fails(evidence) => Said {
            reason: match evidence.test {
                Test::Size => format!(
                    "the baseline's error is {} what {precision} usually gives, which is no noise",
                    times(evidence.size)
                ),
                _ => {
                    format!(
                        "the baseline's error has a shape of its own{}, which noise has not",
                        place(evidence.place)
                    )
                }
            },
            next_step: "Compare the baseline with the reference as a candidate, to see where it goes wrong.",
        },
        BaselineFault::Useless => Said {
            reason: "the baseline is so far from the reference that it would hide almost any bug".to_owned(),
            next_step: "Check the baseline and the reference against each other first.",
        },
        BaselineFault::SharesError => Said {
            reason: "the baseline shares the candidate's error, which is too large for noise".to_owned(),
            next_step: "Check the reference, and then the baseline, against a third run.",
        },
    }
}

fn place(place: Place) -> String {
    match place {
        Place::Everywhere => String::new(),
        Place::Stretch { first, last, .. } => format!(" at positions {first} to {last}"),
        Place::Past { position } => format!(" past position {position}"),
        Place::Generated => " at generated positions".to_owned(),
        Place::Column { position } | Place::Point { position, .. } => format!(" at position {position}"),
    }
}

fn flip_like(like: FlipLike) -> String {
    match like {
        FlipLike::LoudEcho => "the error after routing flips at near ties is more than they usually leave".to_owned(),
        FlipLike::Bursts { loudest } => format!(
            "the error comes in bursts of up to {} the noise, as routing flips in a mixture of experts do",
            times(loudest)
        ),
        FlipLike::Fading { position, ratio } => format!(
            "position {position} is {} the noise and fades after, as a routing flip in a mixture of experts does",
            times(ratio)
        ),
    }
}

fn borderline(evidence: &Evidence, floor: &Floor) -> Said {
    let what = if matches!(evidence.place, Place::Point { .. }) {
        "one position's error"
    } else {
        "the error"
    };
    let (ratio, limit, precision) = (times(evidence.size), times(evidence.limit), floor.precision);
    if floor.is_measured() {
        Said {
            reason: format!("{what} is {ratio} the noise, and only {limit} would rule out chance"),
            next_step: "Compare more positions, or compare in fp32.",
        }
    } else {
        Said {
            reason: format!(
                "{what} is {ratio} what {precision} usually gives, which a noisy model could explain up to {limit}"
            ),
            next_step: "Measure this model's noise with --baseline.",
        }
    }
}

pub fn parting(judged: &JudgedParting) -> PartingReport {
    let parting = judged.parting;
    let start = format!("The generations part at token {}", parting.index);
    let (gap, tie) = (number(judged.gap.unwrap_or_default()), number(judged.widest_tie));
    let sizes = format!("the sides differ by {gap} on the two tokens, and noise reaches {tie}");
    let description = match judged.kind {
        PartingKind::DifferentInputs => format!("{}.", capitalised(&parting.describe())),
        PartingKind::Sampled => format!("{start}, where a side did not take its likeliest token."),
        PartingKind::NearTie => format!("{start} on a near tie: {sizes}."),
        PartingKind::Disagreement => format!("{start} on a real disagreement: {sizes}."),
        PartingKind::Unjudged => {
            format!("{start}, by sampling or by a real disagreement, which only top logprobs can tell.")
        }
    };
    PartingReport {
        sequence: judged.sequence,
        position: parting.index,
        tokens: [parting.reference_token, parting.other_token],
        kind: judged.kind,
        gap: judged.gap,
        description,
    }
}
