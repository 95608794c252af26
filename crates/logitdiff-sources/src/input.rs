//! What a model or a server is asked to score.

use std::path::Path;

use logitdiff_core::{Error, Result, Run};

use crate::prompts::{self, Prompt, Task};

pub enum Input<'a> {
    /// A file of prompts, or the built-in ones. A server also generates after them.
    Prompts(Option<&'a Path>),
    /// The same, once a model's tokenizer has read them.
    Tokenized(Vec<Task>),
    /// Exactly the sequences of another run.
    Like(Vec<Task>),
}

impl Input<'_> {
    /// The sequences of a run that must name its tokens by id, unless its model read something else.
    pub fn like(run: &Run) -> Result<Self> {
        let has_signal = run.batches.first().is_some_and(|batch| batch.has_signal);
        prompts::like(run)
            .or(has_signal.then(Vec::new))
            .map(Self::Like)
            .ok_or_else(|| {
                let cause = "it does not hold the id of every token, so nothing else can score the same ones";
                Error::new(
                    cause,
                    "Save `input_ids` or `tokens` with it, or give the prompts that made it with --prompts.",
                )
                .in_file(&run.name)
            })
    }

    pub(crate) fn tasks(&self) -> Option<&[Task]> {
        match self {
            Self::Prompts(_) => None,
            Self::Tokenized(tasks) | Self::Like(tasks) => Some(tasks),
        }
    }

    pub(crate) fn prompts(&self) -> Option<Vec<&Prompt>> {
        self.tasks()
            .map(|tasks| tasks.iter().map(|task| &task.prompt).collect())
    }
}
