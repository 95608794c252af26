//! The numbers that decide a verdict, with their evidence. The figures are of SmolLM2-135M on vLLM and llama.cpp.
//!
//! Errors are in nats. Evidence is the logarithm of how much likelier the trials are with a fault than without.

// The size of an error.

/// Noise leaves a row's peak at about 2.2 times its error, and a fault in one token at over 4 times.
pub const PEAK_OVER_ERROR: f32 = 2.5;
/// Stands for NaN and infinity.
pub const BROKEN_ROW: f32 = 1000.0;

// The noise.

/// A row is loud at this many times the noise. One in a hundred of a dense model's rows reaches 2 to 4 times. A lost
/// write to the cache gives 6 to 12 times at once, and over 20 times where it is recalled.
pub const ROOM: f32 = 4.0;
/// The server's own noise counts from and up to these multiples of its precision's usual noise. A path that is exact
/// here may round differently elsewhere, and a fault must not widen its own limit without end.
pub const LEAST_NOISE: f32 = 0.5;
pub const MOST_NOISE: f32 = 5.0;
/// Up to this where other relations are about as noisy, which shows a coarser precision. A Q4_0 cache gives 3 to 6, and
/// this is the usual noise of 4-bit weights.
pub const MOST_SHARED_NOISE: f32 = 10.0;
pub const SHARED_NOISE_ROOM: f32 = 3.0;
/// The multiple for a server whose controls are all identical.
pub const UNSEEN_NOISE: f32 = 1.25;
/// In fp32 the order of summing decides the noise, and servers print few digits.
pub const FINEST_NOISE: f32 = 1e-4;
/// So many of a trial's rows must differ for it to show the level of the noise.
pub const FEWEST_NOISY_ROWS: usize = 3;
/// So many of a request's first rows must be identical to show that its path has no noise. The very first comes from a
/// prefill in both ways, and is often identical on a noisy server too.
pub const FEWEST_EXACT_ROWS: usize = 3;
/// A path is exact where this share of its rows is identical. It is under 1 since a fault may start small.
pub const EXACT_SHARE: f32 = 0.9;

// Confirming a suspicion about rows.

/// Noise reaches this once in 200,000 suspicions. On a quiet server it takes six loud trials of six.
pub const CONFIRMING_EVIDENCE: f32 = 12.2;
/// Beyond this, a suspicion that cannot be followed to its end forbids a pass even on a noisy server.
pub const DOUBTING_EVIDENCE: f32 = 3.0;
/// Two quiet trials in a row.
pub const CLEARING_EVIDENCE: f32 = -2.0;
/// While shrinking, a mistake costs only time, since the result is confirmed again. A quiet server then needs one trial
/// after the first.
pub const SHRINKING_EVIDENCE: f32 = 2.0;
pub const NOISY_SHRINKING_EVIDENCE: f32 = 6.0;
/// How often a fault is taken to show at its place. A small model copies about four recall prompts in five.
pub const SHOWING_RATE: f32 = 0.8;
/// How often noise is taken to be loud at one place: this many times the share of the controls' rows, within bounds.
pub const CHANCE_ROOM: f32 = 1.5;
pub const LEAST_CHANCE: f32 = 0.1;
pub const MOST_CHANCE: f32 = 0.4;
/// The median of so many rows at the edges of pages is loud from this share of the limit, if it is also this many times
/// that of the rows between them.
pub const FEWEST_EDGES: usize = 5;
pub const EDGES_SHARE_OF_THE_LIMIT: f32 = 0.5;
pub const EDGES_OVER_THE_REST: f32 = 2.5;
/// Noise never changes a count of cached tokens. This allows for other clients.
pub const CHANCE_OF_AN_OVERCOUNT: f32 = 0.02;
/// A spike is a row at this many times both the limit and the loudest row of any control.
pub const SPIKE_ROOM: f32 = 2.0;
/// Exact controls say nothing of the tail of a path that has noise, so there a spike is this many times the limit.
pub const SPIKE_ROOM_WITHOUT_A_TAIL: f32 = 5.0;
/// A spike gets so many trials to come again, or the second number if it is `GROSS_SPIKE` times too high. Each further
/// spike earns as many again.
pub const PATIENCE: usize = 3;
pub const LONG_PATIENCE: usize = 8;
pub const GROSS_SPIKE: f32 = 4.0;
/// With so many spikes, a suspicion that cannot be confirmed is still not cleared.
pub const SPIKES_IN_DOUBT: usize = 3;
pub const FEWEST_CONTROLS: usize = 2;
pub const MOST_REPEATS: usize = 80;
/// A replay, and a step of shrinking that would rename a fault, get so many trials that they miss it once in this many runs.
pub const RUNS_FOR_A_MISS: f32 = 1000.0;

// The sampler.

/// Prompts vote on whether the rows come after the temperature. A vote that is wrong once in 50 times gets this far ahead
/// once in 100,000 times.
pub const DECIDING_LEAD: i32 = 3;
pub const MOST_VOTES: usize = 9;
/// Tokens this close in logprob, or a sum of probabilities this close to top-p, may fall on either side of a cut.
pub const TIED_LOGPROBS: f64 = 0.05;
pub const TIED_MASS: f64 = 0.01;
/// Draws are suspect at so many standard errors from their rows, once the variance of their sum is large enough for
/// that to mean something. Nine times in ten, a fault shows that is `SURE_DEVIATIONS` away.
pub const SUSPECT_DEVIATIONS: f64 = 3.0;
pub const SURE_DEVIATIONS: f64 = 4.3;
pub const LEAST_VARIANCE: f64 = 5.0;
/// Draws give evidence in small steps, so it takes more to clear them than rows.
pub const CLEARING_DRAW_EVIDENCE: f64 = -3.0;
/// A follow-up looks for at least this share of the temperature, or this change in the log odds of a kind of token.
/// Less may come from the rows that servers leave out for fragments of characters.
pub const LEAST_TEMPERATURE_FAULT: f64 = 0.05;
pub const LEAST_ODDS_FAULT: f64 = 0.3;
/// A draw that its settings forbid is never noise, but it must come so many more times.
pub const FORBIDDEN_DRAWS_TO_CONFIRM: usize = 3;
/// Two generations without a common seed are not the same by chance where they are less likely than this logprob.
pub const UNLIKELY_GENERATION: f64 = -20.0;
