//! The verdict on two checkpoints. Every tensor and setting ends as checked, as harmless, as a fault or as a doubt.
//!
//! `tensor` judges one pair by its sums, and `pairs` all of them. `excuses` turns the flaws that a known method may
//! cause into doubts. `leftovers` accounts for what is in no pair, and `verdict` weighs it all.

mod doubt;
mod excuses;
mod kinship;
mod leftovers;
mod pairs;
mod tensor;
mod verdict;

pub use doubt::Doubt;
pub use kinship::Kinship;
pub use tensor::{Flaw, Judged};
pub use verdict::{Assessment, assess};
