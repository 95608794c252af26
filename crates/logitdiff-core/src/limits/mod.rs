//! The numbers that decide the verdict and the findings of a comparison of logits, each with its evidence.
//!
//! | file | what its limits decide |
//! | --- | --- |
//! | `inputs` | which ids, rows and positions are compared, and whether they are enough for a pass |
//! | `noise` | which precision a run used, and how much noise to expect of it |
//! | `levels` | whether the mean error of a run, or of a part of it, is too large |
//! | `spikes` | whether the error of a single position is too large |
//! | `bias` | whether the error has a direction: a slope, an offset, or a skew of sampled tokens |
//! | `ranges` | whether the error sits in a range of token ids |
//! | `routing` | near ties, and flips in mixtures of experts |
//! | `ops` | which tensor is the first wrong one between two dumps |
//! | `findings` | how a failure is explained |
//!
//! Other checks keep their own limits. Checkpoints and RL batches have a `limits.rs` in `logitdiff-weights` and in
//! `logitdiff-rollouts`, and the search of `diagnose` has `python/logitdiff/_diagnose/limits.py`. A constant elsewhere
//! in this crate is a fact of a format or of arithmetic, a bound on work, or a choice of what to print.
//!
//! # Words
//!
//! - A **ratio** is the candidate's error at a position over the noise expected there. A **log ratio** is its natural
//!   logarithm.
//! - The **floor** is that noise at all positions. It is **measured** where a baseline (a second correct run) shows it,
//!   and otherwise **assumed** from the precision.
//! - A **room** is the factor by which correct kernels may differ from the floor. A **margin** is added for chance.
//! - A run's **own level** is the log ratio of its least erroneous part. Where the floor is only assumed, the other
//!   parts are compared with that. The limits for this case start with `OWN_`.
//! - A **deviation** is a standard deviation. Unless another is named, it is that of the log ratio between positions.
//! - **The zoos** are the correct and the faulty runs of five real models that `benchmarks/zoo` makes.
//!
//! `crate::judge` and `crate::floor` give the formulas in which the limits appear. `benchmarks/ablate.py` takes limits
//! out one at a time, and says which test notices.

mod bias;
mod findings;
mod inputs;
mod levels;
mod noise;
mod ops;
mod ranges;
mod routing;
mod spikes;
mod thresholds;

pub use self::bias::*;
pub use self::findings::*;
pub use self::inputs::*;
pub use self::levels::*;
pub use self::noise::*;
pub use self::ops::*;
pub use self::ranges::*;
pub use self::routing::*;
pub use self::spikes::*;
pub use self::thresholds::*;
