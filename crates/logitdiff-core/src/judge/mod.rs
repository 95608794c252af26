//! Decides whether a run's errors are no more than noise.
//!
//! Two correct implementations of a model never give the same logits, so no fixed tolerance can tell a bug. The judge
//! is given two numbers for each position instead:
//!
//! - the **error**: how far the candidate's row of logits lies from the reference's, and
//! - the **noise**: how far a correct run lies from the reference there. `crate::floor` supplies it. It is **measured**
//!   where a baseline (a second correct run) shows it, and otherwise **assumed** from the precision.
//!
//! Their **ratio**, error / noise, scatters about 1 in a correct run. The tests work on its natural logarithm, the
//! **log ratio**, so that twice and half the noise lie equally far from 0. Most have this form:
//!
//! ```text
//! fail if   mean log ratio  >  level + ln(room) + margin
//! ```
//!
//! - The **level** is the log ratio expected of a clean part of the run. It is 0 against measured noise. Assumed noise
//!   can be several times off, so there each part is compared with the run's **own level**: that of its least
//!   erroneous part.
//! - The **room** is the factor by which correct kernels may differ from each other.
//! - The **margin** is what chance may add to a mean. It shrinks as the positions grow in number.
//!
//! Most tests have two such limits. Past the lower one the run is **in doubt**, and past the higher one it **fails**.
//!
//! For example, a baseline's error is 0.06 at each of 100 positions, and the candidate's is about 0.09, so the ratio is
//! 1.5. The room is 1.2, and chance may add 15%, so the limit is 1.37 and the run fails. `levels` works this through.
//!
//! | file | asks | catches, for example |
//! | --- | --- | --- |
//! | `levels` | Is the mean ratio too high overall, late in the sequences, or at one position of all? | a wrong activation |
//! | `stretches` | Is it too high in a window of one sequence? | a lost block of the cache |
//! | `trend` | Does it rise with the position? | a wrong RoPE base |
//! | `spikes` | Is one position beyond the tail of the noise? | a stale row |
//! | `shares` | Are too many positions loud, wherever they lie? | every third row wrong |
//! | `slopes` | Are the logits a multiple of the reference's? | a temperature |
//! | `offsets` | Are listed logprobs all too high or too low? | renormalising after top-k |
//! | `skew` | Are sampled tokens likelier on one side than noise allows? | top-p on one side only |
//!
//! A [`Sample`] goes into [`judge`], and a [`Judgement`] comes out, with [`Evidence`] from each test that objects.
//! `skew` needs no noise, and is called on its own. `series` and `tail` hold the statistics that the tests share, and
//! `power` finds how small a fault the tests would have caught. The judge knows nothing of tokens, formats or
//! sentences, so logits, hidden states and planted faults all go through it. `tests` checks each file's worked example.

mod evidence;
mod judgement;
mod levels;
mod offsets;
mod power;
mod reading;
mod sample;
mod series;
mod shares;
mod skew;
mod slopes;
mod spikes;
mod stretches;
mod tail;
#[cfg(test)]
mod tests;
mod trend;

pub use evidence::{Evidence, Place, Test};
pub use judgement::{ChannelSummary, Judgement, judge};
pub use power::{PlantedFault, Power, power};
pub use reading::{Channel, Reading, peak_factor};
pub use sample::{Point, Sample, TestSettings, TopSlope};
pub use skew::{Logprobs, Skew, SkewCause, Skewed, test_sampled};
pub use tail::tail_reach;
