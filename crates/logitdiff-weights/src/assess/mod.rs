//! The verdict on two checkpoints. `tensor` judges one pair by its sums, and `verdict` the whole.

mod tensor;
mod verdict;

pub use tensor::{Flaw, Judged};
pub use verdict::{Assessment, Doubt, Kinship, assess};
