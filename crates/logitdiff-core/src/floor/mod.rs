//! Works out how much error a correct run would have at each position.
//!
//! A comparison has a **reference**, which is taken as the truth, and a **candidate**, which is being checked. At each
//! position both give a row of logits, and the candidate's **error** is the RMS of their difference. Even a correct
//! candidate has some error, from rounding. That is the **noise**, and the noise at all positions is the **floor**.
//! There are two ways to know it:
//!
//! - It is **measured** where there is a **baseline**: a run that is known to be correct, in the candidate's precision.
//!   The noise at a position is then the baseline's error there.
//! - Otherwise it is **assumed**: the error that the precision **implies**, by figures from real models.
//!
//! For example, a bf16 candidate has an error of 0.09 at some position, and a baseline has 0.045 there. The **ratio**
//! of error to noise is 2. Without the baseline, bf16 implies 2% of the logits' standard deviation. If that is 3, the
//! noise is about 0.06, and the ratio 1.5.
//!
//! | file | answers |
//! | --- | --- |
//! | `inference` | Which precision is the candidate held to? |
//! | `model` | What error does a precision imply? |
//! | `baseline` | Does the baseline's error fit that precision? |
//! | `logits` | What is the noise of the logits at each position? |
//! | `states` | What is the noise of a hidden state? |
//! | `settings` | How wide are the judge's limits for this kind of floor? |
//! | `points` | What else does the judge need to know of each position? |
//!
//! The result is a `Sample` of errors and noise. Nothing is decided here: `crate::judge` tests the ratios. `tests`
//! checks each file's worked example.

mod baseline;
mod inference;
mod logits;
mod model;
mod points;
mod settings;
mod states;
#[cfg(test)]
mod tests;

pub use baseline::{NoisyBaseline, is_coarser_than};
pub use inference::{Inference, PrecisionSource, infer_precision};
pub use logits::{Floor, assumed_sample, baseline_sample};
pub use points::points as blank_points;
pub use states::state_sample;
