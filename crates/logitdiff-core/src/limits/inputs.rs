//! Limits on which ids, rows and positions are compared, and on whether they are enough for a pass.

// Padding and masks.

/// The largest share of the vocabulary that masked ids at its end may take and still count as padding. Padding to a
/// multiple of 1,024 adds at most 3.2% to 32,000 ids, whereas one lost shard out of sixteen is 6%.
pub const LARGEST_PADDING_SHARE: f32 = 0.04;

/// The fewest last ids that count as padding where only the candidate masks them. GPT-2 is padded by 47.
pub const SMALLEST_PADDING: usize = 16;

/// How far, in nats, the reference's logits for such ids must lie under its best logit, as those of untrained tokens
/// do.
pub const UNTRAINED_GAP: f32 = 10.0;

/// A probability too small to matter. llama.cpp's probabilities sum to as much as 1.0003.
pub const NEGLIGIBLE_MASS: f32 = 1e-3;

/// The highest logprob, in nats, that a stand-in for minus infinity (such as -9999) is taken to mean. fp16's smallest
/// probability is about e^-16.
pub const STAND_IN_CEILING: f32 = -16.0;

/// The magnitude of logits from which a row's logprobs can fall under -999, and so look masked without being so.
pub const WIDEST_UNMASKED_LOGIT: f32 = 500.0;

// What a row holds.

/// A row holds logprobs, rather than logits, where its log-sum-exp is within this many nats of 0. bf16 rounds a logprob
/// of -8 by up to 0.03.
pub const NORMALISED_SLACK: f64 = 0.05;

/// A token is near-certain where all other tokens together have less than this probability. A logprob moves by the
/// error in its logit times that probability, so we divide by it to get the logit's error, but never by less than this.
pub const NEAR_CERTAIN_REST: f32 = 0.05;

/// A row of up to this many values is an encoder's classes or scores, not a vocabulary.
pub const FEW_CLASSES: usize = 10;

/// The fewest top logprobs that are compared as a row. A row's error is taken about its mean, which leaves too little
/// of a shorter list, so there only the actual token is compared.
pub const FEWEST_TOP_ENTRIES: usize = 3;

/// An error that was taken over fewer values than this may be zero by chance, and has no usable slope or peak.
pub const FEW_VALUES: u32 = 4;

/// From this many values on, a row's standard deviation and rounding stand for those of a whole vocabulary.
pub const MANY_VALUES: u32 = 256;

// Enough for a pass.

/// Fewer positions than this are too few to estimate their typical noise or their scatter from.
pub const FEW_POSITIONS: usize = 8;

/// The fewest positions with which a 16-bit run can pass, where each holds only the actual token's logprob.
pub const FEWEST_LOGPROBS: usize = 4;

/// The least share of a row's probability that the listed tokens must hold for `--max-kl` to be accepted.
pub const LEAST_KL_COVERAGE: f32 = 0.99;

/// The least share of each sequence's positions that a run must score. With less it is in doubt.
pub const LEAST_SCORED: f32 = 0.5;

/// The least share of the tokens that a server was asked for which its longest generation must have. It is lower, since
/// a model may be done sooner.
pub const LEAST_GENERATED: f32 = 0.125;

/// The largest share of a run's rows that may be blank: all values equal, or one token with a logprob of 0. With more
/// it is in doubt. Hosted models round many real logprobs to 0, so only nearly all of them are too many.
pub const MOST_BLANK: f32 = 0.9;

// Runs of millions of logprobs, of which the judge sees only a part.

/// The number of logprobs in the even sample that the judge sees of a larger run. It gives the mean error to within 1%.
pub const SAMPLED_LOGPROBS: usize = 150_000;

/// That sample is made of passages of up to this many consecutive tokens, so that most sequences stay whole.
pub const PASSAGE_LENGTH: usize = 4096;

/// For each sign of trouble, such as the largest difference, the judge also sees this many passages that are worst by
/// it.
pub const WORST_PASSAGES: usize = 3;

/// One sign of trouble is the largest error over a window of this many tokens.
pub const SCREENED_WINDOW: usize = 32;
