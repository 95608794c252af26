//! Says where a failing run goes wrong. `search` tries the patterns in turn, and each has a file. They return typed
//! findings, which `report` puts into words.

mod case;
mod finding;
mod hints;
mod isolated;
mod landmarks;
mod misplaced;
mod non_finite;
mod offset;
mod onset;
mod range;
mod sampled;
mod scaled;
mod search;
mod softcap;
mod spread;

pub use finding::{
    Capped, Finding, Growth, Isolated, Lengths, LoudIds, NonFinite, Offset, Onset, Party, Pattern, RowMatch, Scaled,
    ScaledPart, Shape, Shifted, SomeSequences, Swapped, Uniform,
};
pub use hints::Hint;
pub use landmarks::is_round;
pub use search::{Explanation, explain};
