//! Says where a failing run goes wrong. It never changes the verdict.
//!
//! Start with `search`. It tries the patterns in turn, takes each one that holds out of the error, and judges the rest
//! again. A pattern is a function from a `Failure` to an `Explained`. The findings are typed data, listed in `finding`,
//! and `report` puts them into words.
//!
//! | file | the pattern |
//! | --- | --- |
//! | `non_finite` | NaN, infinity or a mask on one side |
//! | `misplaced` | rows that belong to another position or sequence |
//! | `softcap`, `scaled`, `offset` | one side is a simple function of the other |
//! | `sampled` | a temperature or a truncation of the generated tokens |
//! | `range` | the error sits in a range of token ids |
//! | `isolated` | single wrong positions |
//! | `onset` | wrong from a position on |
//! | `spread` | some whole sequences, an error that grows, or no shape at all |
//!
//! `step` and `matching` are the searches behind onsets and shifts. They take plain numbers, so `logitdiff-rollouts`
//! uses them too. `hints` adds what else the reader should know.

mod failure;
mod finding;
mod hints;
mod isolated;
mod landmarks;
mod matching;
mod misplaced;
mod non_finite;
mod offset;
mod onset;
mod range;
mod row_distance;
mod sampled;
mod scaled;
mod search;
mod softcap;
mod spread;
mod step;

pub use finding::{
    Capped, Finding, Growth, Isolated, Lengths, LoudIds, NonFinite, Offset, Onset, Party, Pattern, RowMatch, Scaled,
    ScaledPart, Shape, Shifted, SomeSequences, Swapped, Uniform,
};
pub use hints::Hint;
pub use landmarks::is_round;
pub use matching::{Distances, best_place, match_in, shifts_within};
pub use search::{Explanation, explain};
pub use step::{CleanErrors, ColumnUnit, find_step};
