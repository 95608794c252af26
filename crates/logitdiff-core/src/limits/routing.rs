//! The limits for near ties and for routing in mixtures of experts.

/// Two scores are tied within this many deviations of the noise in their gap. A router's noise is taken at this
/// quantile of the positions.
pub const TIE_DEVIATIONS: f32 = 8.0;
pub const ROUTER_NOISE_QUANTILE: f32 = 0.9;
/// Models choose up to about this many experts for a token.
pub const MOST_CHOSEN_EXPERTS: usize = 10;
/// Routing is faulty where more tokens flip by a wide margin than this many times the baseline's, and one in this many.
pub const WIDE_FLIP_ROOM: usize = 3;
pub const TOKENS_TO_A_WIDE_FLIP: usize = 1000;
/// Flips of any margin are too many by the same rule. A baseline that shows none may yet stand for this many.
pub const UNSEEN_FLIPS: usize = 2;
/// One routing flip moves its position by a share of the logits' deviation between these (0.03 to 0.1 in Granite), and
/// a few in a row by twice that.
pub const SMALLEST_FLIP: f32 = 0.001;
pub const LARGEST_FLIP: f32 = 0.2;
pub const LARGEST_FLIPS: f32 = 2.0 * LARGEST_FLIP;
/// It moves the positions after it by at least this many times less, which shows in the next `ECHO_POSITIONS`.
pub const FLIP_TAIL: f32 = 4.0;
pub const ECHO_POSITIONS: usize = 16;
/// With routers at hand, the error after flips stays within this many times the sum of each one's error over its
/// distance. Lone flips in Granite leave 0.1 to 0.8 times that.
pub const ECHO_ROOM: f32 = 2.0;
/// In bf16, a flip is an event if its block's error is `FLIP_TAIL` times this quantile of the tokens' around it. On the way
/// to the logits, that error grows by at most this factor.
pub const QUIET_SHARE_AROUND_A_FLIP: f32 = 0.25;
pub const EVENT_GROWTH: f32 = 4.0;
/// Where more than this share of the tokens flip, as half do in Granite, flips are the noise and no events.
pub const MOST_EVENTS: f32 = 0.4;
/// The error after events, against the root of the sum of each one's squared size over its distance. In twenty families of
/// tiny random models it is under the first of these at nine positions in ten, and seldom comes near the second.
pub const USUAL_ECHO: f32 = 0.5;
pub const LOUDEST_ECHO: f32 = 2.5;
/// With fp16's mantissa, Granite's flips are 7 to 40 times its other noise, and few stretches of 50 positions have none.
/// A baseline this long and without such a burst is of a dense model.
pub const FLIP_BURST: f32 = 6.0;
pub const POSITIONS_TO_A_FLIP: usize = 150;
/// The deviation of the log ratio above which error comes in bursts. Bugs inside dense models stay under 0.4.
pub const BURSTY_DEVIATION: f32 = 0.4;
/// Between bursts, at least this share of the positions is clean.
pub const CLEAN_BETWEEN_BURSTS: f32 = 0.15;
