//! What the user asks of a comparison, besides its sides.

use std::path::PathBuf;

use logitdiff_core::Options;

use crate::prompts::Prompts;
use crate::source::Context;

#[derive(Clone)]
pub struct Settings {
    pub options: Options,
    /// What to score, where no side is a run with tokens of its own.
    pub prompts: Prompts,
    /// The weights that the candidate ran on. The reference's code is then run on them too.
    pub checkpoint: Option<PathBuf>,
    /// The tokenizer that shows tokens as text. By default it is that of a model among the sides.
    pub tokenizer: Option<String>,
    pub context: Context,
}
