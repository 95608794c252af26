//! The numbers that decide the verdict on an RL batch, with their evidence. Those that a comparison uses too come from
//! the core.

pub use logitdiff_core::internal::limits::{
    CLEAR_STEP, CORRELATED_POSITIONS, FEW_POSITIONS, FEWEST_MATCHED_LOGPROBS, FEWEST_MATCHED_ROWS, FP32_ROOM,
    LIKELY_SURPRISE, LOWEST_OWN_LEVEL, MARGINS, MEASURED, NEAR_CERTAIN_REST, OWN_STRETCH_ROOM, RARE_SURPRISE,
    SHORTEST_STRETCH, SPIKE_CHANCES, UNRELATED_NATS, USUAL_SPREAD, WILD_NATS, WRONG_FROM_THE_START, typical_error,
};

/// The largest k3 that has been published for a healthy job, that of DeepSeek-V4, is 0.024.
pub const LOUDEST_HEALTHY_K3: f32 = 0.025;
/// With fewer telling tokens than this, a pass would mean nothing.
pub const FEWEST_SAMPLED_TOKENS: usize = 32;
/// A token's error is softened by this quantile of the batch's errors, which lies in its clean part if any does.
pub const SOFTENING_QUANTILE: f32 = 0.3;
/// Two groups of sequences are apart where their means differ by this many deviations within them. Of simulated normal
/// levels, 16 are cut that far apart twice in 100,000 times, and more of them still less often.
pub const GROUP_SEPARATION: f32 = 8.0;
/// Another step or rank has other prompts than its baseline, so every room is this much wider.
pub const OTHER_PROMPTS_ROOM: f32 = 1.25;
/// A step's baseline is this many sound steps before it. So that a slow rise cannot hide, it is also held against the
/// job's first steps, with this much more room, since the noise grows as training sharpens the logits.
pub const RECENT_STEPS: usize = 8;
pub const FIRST_STEPS: usize = 3;
pub const DRIFT_ROOM: f32 = 2.3;
/// The errors past this quantile of the baseline's may be this many times as frequent.
pub const TAIL_QUANTILE: f32 = 0.99;
pub const TAIL_SHARE_ROOM: f32 = 5.0;
/// However heavy the tail, no noise moves a logprob this far. A stand-in for minus infinity does.
pub const IMPOSSIBLE_NATS: f32 = 100.0;
/// The sides are unrelated where they are this share as far apart as the logprobs of two different tokens.
pub const UNRELATED_SHARE: f32 = 0.6;
/// Where one side logs the likeliest token, three figures are 0 but for noise and chance: the mean difference of likely
/// tokens, in nats, and two shares of tokens that contradict it. Top-p at 0.9 makes the first 0.04 or more.
pub const BEST_TOKEN_SLACK: f32 = 0.02;
