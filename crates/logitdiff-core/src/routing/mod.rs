//! Works out how much error the routing of a mixture of experts explains at each position.
//!
//! A router sends each token to a few experts. Where two experts score almost alike, any rounding can tip the choice.
//! That is a **flip**. It is harmless, but the token's error can then be 50 times the noise, and the later positions,
//! which attend to the token, take over a part of it: its **echo**. A baseline has flips too, but at other positions,
//! so it cannot show this noise where the candidate has it.
//!
//! So this stage classifies each flip, and gives each position an **allowance** for the harmless ones:
//!
//! ```text
//! allowance² = own flip² + share² × Σ (earlier flip² / its distance)
//! ```
//!
//! A flip's size is its token's error, if that is over 4 times its sequence's median. `echo` explains why its square
//! falls with the distance. The allowance is no hard limit: where it is larger than the noise, the judge takes it as
//! the noise, and applies its usual tests to error / allowance. The formula has two variants:
//!
//! | variant | flips that count | share | largest flip | if the judge objects, the run is |
//! | --- | --- | --- | --- | --- |
//! | usual | near ties | 1/3 | 0.4 | not passed |
//! | widest | also unclear flips, and unseen ones | 1 | √2 | `diverged` |
//!
//! - A flip is a **near tie** if the two experts' scores differ by no more than the router's noise can tip. It is
//!   **unclear** if that takes the widest echo of earlier flips, or if the run has suspiciously many. An **unseen**
//!   flip is a position that looks like one, in runs that do not hold the routers.
//! - The **largest flip** is in standard deviations of the row's logits. A token with more error than that gets no
//!   allowance at all. A baseline with larger flips raises the usual figure.
//!
//! A run that only the widest variant accepts is `inconclusive`. So is one in which far more positions stand out than
//! in the baseline.
//!
//! For example, the noise is 0.01, and the logits' standard deviation is 1. The token at position 10 flips at a near
//! tie, and has an error of 0.3. That is its own allowance. Position 14 gets 0.3 / 3 / √4 = 0.05 in the usual variant,
//! and 0.15 in the widest. At position 110, the usual allowance has fallen to the noise.
//!
//! | file | answers |
//! | --- | --- |
//! | `token`, `target` | What is known of one token and its flip, and which of its values is judged? |
//! | `routers` | How do the model's routers choose, and how noisy are they? |
//! | `flips` | Which tokens flipped, and can noise explain that? |
//! | `counts` | Are there more flips than noise gives? |
//! | `unseen` | Which positions may be flips, where the runs hold no routers? |
//! | `allowance`, `echo` | What does the formula give at each position? |
//! | `judging` | Does the run pass the usual variant, and does it fail the widest? |
//! | `summary` | What does the report say of the routing, and is the routing itself faulty? |

mod allowance;
mod counts;
mod echo;
mod flips;
mod judging;
mod routers;
mod summary;
mod target;
mod token;
mod unseen;

pub use flips::Flips;
pub use judging::{FlipLike, doubt_about_flips, explain_by_flips, judge_with_flips};
pub use summary::{JudgedFlip, JudgedRouting, summarise};
pub use target::Target;
