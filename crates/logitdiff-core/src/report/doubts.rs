//! Doubts in words: why a run that did not fail cannot pass, and what would settle it.

use crate::floor::Floor;
use crate::judge::{Evidence, Place, Test};
use crate::measure::Setup;
use crate::precision::Precision;
use crate::routing::FlipLike;
use crate::verdict::{BaselineFault, Doubt};
use crate::wording::{count, doubt_sentence, listed, number, percent, times};
use logitdiff_files::{Flag, Spelling};

pub struct Said {
    /// A clause.
    pub reason: String,
    /// A sentence.
    pub next_step: String,
}

impl Said {
    fn new(reason: impl Into<String>, next_step: impl Into<String>) -> Self {
        Self {
            reason: reason.into(),
            next_step: next_step.into(),
        }
    }
}

/// A report gives one next step: that of its first finding, or else of its first doubt.
pub fn sentences(doubts: &[Said], gives_next_step: bool) -> Vec<String> {
    let mut sentences = Vec::new();
    for (index, doubt) in doubts.iter().enumerate() {
        let next_step = (gives_next_step && index == 0).then_some(doubt.next_step.as_str());
        sentences.push(doubt_sentence(&doubt.reason, next_step));
    }
    sentences
}

pub fn say(doubt: &Doubt, setup: &Setup, floor: &Floor, spelling: Spelling) -> Said {
    let precision = floor.precision;
    let precision_flag = Flag::named("precision").spelled(spelling);
    match doubt {
        Doubt::BrokenReference { sequence, position } => Said::new(
            format!("the reference holds NaN or infinity at position {position} of sequence {sequence}"),
            "Mend the reference first. If those rows are padding, save an attention_mask.",
        ),
        Doubt::OtherInputs { sequence, parting } => Said::new(
            format!("in sequence {sequence} {}", parting.describe()),
            "Later positions have read different tokens, and were not compared. Give both runs the same token ids.",
        ),
        Doubt::MissingSequences(sequences) => Said::new(
            format!(
                "the candidate does not score the reference's {}",
                listed("sequence", sequences)
            ),
            "Score every sequence, or give a reference with only those that the candidate has.",
        ),
        Doubt::MostlyUnscored {
            sequence,
            compared,
            expected,
        } => Said::new(
            format!("only {compared} of about {expected} positions of sequence {sequence} are scored by both runs"),
            format!(
                "Check that the run is whole. If only its start is meant, give {}.",
                Flag::named("token-size").spelled(spelling)
            ),
        ),
        Doubt::CutVocabulary { mass, width } => Said::new(
            format!(
                "the reference puts {} of its probability on ids from {width} on, which are not in {}",
                percent(*mass),
                setup.candidate.name
            ),
            "Look for a lost shard or added tokens. If those ids are padding, cut them off the reference.",
        ),
        Doubt::OnlyFirstPositions => Said::new(
            "only position 0 was compared, which attends to nothing but itself",
            "Compare longer sequences.",
        ),
        Doubt::BlankRows { blank, of_rows } => Said::new(
            format!(
                "{blank} of {} cannot show an error: their values are all equal, or one token has all the probability",
                count(*of_rows, "row")
            ),
            "Check that the runs hold the model's own scores, from before sampling.",
        ),
        Doubt::ExtraVocabulary { mass, width } => Said::new(
            format!(
                "ids from {width} on, which are not in {}, take {} of the candidate's probability or hold NaN",
                setup.reference.name,
                percent(*mass)
            ),
            "If the engine never samples those ids, cut them off or mask them. Otherwise it is a bug.",
        ),
        Doubt::UnknownPrecision { finest, is_partly_fp32 } => {
            let evidence = if *is_partly_fp32 {
                "part of the run matches as in fp32"
            } else {
                "nothing says that the candidate uses that"
            };
            Said::new(
                format!("the error is too large for {finest} and needs at least {precision}, but {evidence}"),
                format!(
                    "Give the candidate's arithmetic with {precision_flag}. An f16 KV cache or TF32 counts as fp16."
                ),
            )
        }
        Doubt::Baseline(fault) => baseline(fault, precision),
        Doubt::FlipLike(like) => flip_like(*like),
        Doubt::Borderline(evidence) => borderline(evidence, floor, spelling),
        Doubt::DivergentLayer(state) => Said::new(
            format!(
                "the error in {} is above the noise, though that in the logits is not",
                state.place()
            ),
            "Check that both runs save the same tensors, or compare in fp32.",
        ),
        Doubt::UnjudgedParting { sequence } => Said::new(
            format!("the generations of sequence {sequence} choose different tokens, and no tie explains it"),
            "Give a baseline, record top logprobs, or score one side's tokens with the other.",
        ),
        Doubt::NotGreedy { sequence, behind } => Said::new(
            format!(
                "the server was asked for its likeliest tokens, but in sequence {sequence} it wrote one whose logprob is lower by {}",
                number(*behind)
            ),
            "Switch off any penalty or sampler that it applies by default. If it has none, its sampling is wrong.",
        ),
        Doubt::CutShort { longest, asked } => Said::new(
            format!("the server was asked for {asked} tokens after each prompt, and wrote at most {longest}"),
            "Check its stop tokens and limits. If the answers are that short, lower ,generate=N on the URL.",
        ),
        Doubt::QuietBaseline { ratio } => Said::new(
            format!(
                "the error is {} the baseline's, but the baseline's is too small to be {precision} noise",
                times(*ratio)
            ),
            "Give a baseline in the candidate's precision, or name the precision that both runs have.",
        ),
        Doubt::CleanStart => Said::new(
            format!("the error is as large as {precision} noise, but position 0 matches as in fp32"),
            format!(
                "Give the candidate's arithmetic with {precision_flag}. If it is fp32, look at RoPE, the mask and the attention scale."
            ),
        ),
        Doubt::OnlyRanks => Said::new(
            format!(
                "{} holds only the ids of its likeliest tokens, which cannot tell noise from a bug",
                setup.side_with_only_ranks().map_or("a run", |run| &run.name)
            ),
            format!(
                "Give {} to ask that each side's best token is among the other's likeliest.",
                Flag::number("top-n", 5).spelled(spelling)
            ),
        ),
        Doubt::MayBeNormalising => Said::new(
            "one side's logprobs are nearly all a little higher, as a softmax that sums in fp32 leaves them",
            "Record top logprobs, which show each row's offset apart from its error.",
        ),
        Doubt::TooFewLogprobs(logprobs) => Said::new(
            format!(
                "only {} could be compared, which is too few to tell noise from a bug",
                count(*logprobs, "logprob")
            ),
            "Compare more positions, or top logprobs.",
        ),
    }
}

fn baseline(fault: &BaselineFault, precision: Precision) -> Said {
    match fault {
        BaselineFault::OtherTokens { sequence, parting } => Said::new(
            format!(
                "the baseline was given other tokens: in sequence {sequence} {}",
                parting.describe()
            ),
            "Record it again on the reference's token ids.",
        ),
        BaselineFault::NotFinite { sequence, position } => Said::new(
            format!("the baseline holds NaN, infinity or other masks at position {position} of sequence {sequence}"),
            "Give a baseline that is correct.",
        ),
        BaselineFault::Coarser => Said::new(
            format!("the baseline is coarser than {precision}, so it overstates the noise"),
            "Give a baseline in the candidate's precision.",
        ),
        BaselineFault::Fails(evidence) => Said::new(
            match evidence.test {
                Test::Size => format!(
                    "the baseline's error is {} what {precision} usually gives, which is too large to be noise",
                    times(evidence.size)
                ),
                _ => {
                    format!(
                        "the baseline's error has a pattern{}, as a bug's has and noise does not",
                        place(evidence.place)
                    )
                }
            },
            "Compare the baseline with the reference as a candidate, to see where it goes wrong.",
        ),
        BaselineFault::Useless => Said::new(
            "the baseline is so far from the reference that it would hide almost any bug",
            "Check the baseline and the reference against each other first.",
        ),
        BaselineFault::SharesError => Said::new(
            "the baseline shares the candidate's error, which is too large for noise",
            "Check the reference, and then the baseline, against a third run.",
        ),
    }
}

fn place(place: Place) -> String {
    match place {
        Place::Everywhere => String::new(),
        Place::Stretch { first, last, .. } => format!(" at positions {first} to {last}"),
        Place::Past { position } => format!(" past position {position}"),
        Place::Scattered { positions } => format!(" at {positions} positions"),
        Place::Generated => " at generated positions".to_owned(),
        Place::Column { position } | Place::Point { position, .. } => format!(" at position {position}"),
    }
}

fn flip_like(like: FlipLike) -> Said {
    let reason = match like {
        FlipLike::LargeEcho { sequence, flip, from } => format!(
            "in sequence {sequence}, the error from position {from} on is more than the near tie at {flip} leaves"
        ),
        FlipLike::TooMany { count } => {
            format!("{count} positions stand out from the noise, which is more than routing flips explain")
        }
        FlipLike::UnclearFlips => "the error lies at routing flips, which may or may not be noise".to_owned(),
        FlipLike::Unseen {
            count: 1,
            position,
            ratio,
        } => format!(
            "position {position} is {} the noise, as after a routing flip in a mixture of experts",
            times(ratio)
        ),
        FlipLike::Unseen { count, ratio, .. } => format!(
            "{count} positions are up to {} the noise, as after routing flips in a mixture of experts",
            times(ratio)
        ),
    };
    let next_step = match like {
        FlipLike::Unseen { .. } => {
            "Record both runs with their layers, to judge the routers. In a dense model it is a bug."
        }
        _ => "Compare on other prompts, or in fp32, where flips are rare.",
    };
    Said::new(reason, next_step)
}

fn borderline(evidence: &Evidence, floor: &Floor, spelling: Spelling) -> Said {
    let what = match evidence.place {
        Place::Point { .. } => "one position's error".to_owned(),
        part => format!("the error{}", place(part)),
    };
    let (ratio, limit, precision) = (times(evidence.size), times(evidence.limit), floor.precision);
    if evidence.test == Test::Share {
        Said::new(
            format!("{what} is at least {ratio} the noise, and a correct run has fewer over {limit}"),
            "Compare in fp32. In a mixture of experts, record both runs with their layers, to judge the routers.",
        )
    } else if floor.is_measured() {
        Said::new(
            format!("{what} is {ratio} the noise: too much to pass, but under the {limit} that rules out chance"),
            "Compare more positions, or compare in fp32.",
        )
    } else {
        Said::new(
            format!("{what} is {ratio} what {precision} usually gives, but a noisy model could explain up to {limit}"),
            format!(
                "Give a correct run as {} to measure this model's noise.",
                Flag::named("baseline").spelled(spelling)
            ),
        )
    }
}
