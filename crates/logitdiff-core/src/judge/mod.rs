//! The one judge: it takes series of errors beside series of noise, and returns evidence.
//!
//! It knows nothing of tokens, formats or sentences, so logits, hidden states and planted faults all go through it.
//! A `Sample` goes in and a `Judgement` comes out. Each test has a file, and `trial` runs them all.

mod evidence;
mod levels;
mod offsets;
mod power;
mod sample;
mod sampled;
mod series;
mod slopes;
mod spikes;
mod stretches;
mod tail;
mod trial;

pub use evidence::{Evidence, Place, Test};
pub use power::{PlantedFault, Power, power};
pub use sample::{Allowance, Channel, Point, Reading, Sample, TopSlope, peak_factor};
pub use sampled::{Logprobs, Skew, SkewCause, Skewed, test_sampled};
pub use series::z_among;
pub use tail::tail_reach;
pub use trial::{ChannelSummary, Judgement, judge};
