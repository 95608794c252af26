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
//! A flip's size is its token's error, if that stands out from the sequence. The judge is then given the allowance in
//! place of the noise, wherever it is larger. The formula is read twice:
//!
//! | reading | counts | share | largest flip | a run beyond it is |
//! | --- | --- | --- | --- | --- |
//! | usual | flips at near ties | 1/3 | 0.4 of the logits' deviation, unless its block shows more | no pass |
//! | widest | also flips that are unclear, or that no router shows | 1 | an unrelated row | `diverged` |
//!
//! A run between the two is `inconclusive`. So is one whose flips are far more than the baseline's.
//!
//! For example, the noise is 0.01. The token at position 10 flips at a near tie, and has an error of 0.3. That is its
//! own allowance. Position 14 is usually allowed 0.3 / 3 / √4 = 0.05, and at the most 0.15. From position 110 on, the
//! usual allowance is under the noise again.
//!
//! | file | answers |
//! | --- | --- |
//! | `routers` | How do the model's routers choose, and how noisy are they? |
//! | `flips` | Which tokens flipped, and can noise explain that? |
//! | `counts` | Are there more flips than noise gives? |
//! | `unseen` | Which positions may be flips, where the runs hold no routers? |
//! | `allowance`, `echo` | What does the formula give at each position? |
//! | `judging` | Does the run pass the usual reading, and does it fail the widest? |
//! | `summary` | What does the report say of the routing, and is the routing itself faulty? |

mod allowance;
mod counts;
mod echo;
mod flips;
mod judging;
mod routers;
mod summary;
mod token;
mod unseen;

pub use allowance::Target;
pub use flips::Flips;
pub use judging::{FlipLike, doubt_about_flips, explain_by_flips, judge_with_flips};
pub use summary::{JudgedFlip, JudgedRouting, summarise};
