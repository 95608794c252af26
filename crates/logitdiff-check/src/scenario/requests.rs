//! A scenario and its parts. These are also the format of a replay file.

use logitdiff_sources::live::Sampling;
use serde::{Deserialize, Serialize};

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Scenario {
    #[serde(rename = "requests")]
    pub calls: Vec<Call>,
    #[serde(rename = "compared_with")]
    pub plain: Plain,
}

/// The second way to the same rows. It sends one request at a time, and keeps away from the cache.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Plain {
    /// The same request.
    Again,
    /// The prompt and what was generated, as one prompt.
    Prefill,
    /// Only the drawn tokens are checked, against their own rows.
    Nothing,
}

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Call {
    pub prompt: Prompt,
    pub generate: usize,
    pub start: Start,
    /// It only sets the scene, and its rows are not compared.
    #[serde(skip_serializing_if = "is_default")]
    pub is_helper: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub scores_prompt: bool,
    /// The client hangs up after so many tokens. With 0 it does so during the prefill.
    #[serde(skip_serializing_if = "is_default")]
    pub hangs_up_after: Option<usize>,
    /// Its place among the server's adapters.
    #[serde(skip_serializing_if = "is_default")]
    pub adapter: Option<usize>,
    /// Before it, every adapter's scale is changed for all clients, until the trial is over.
    #[serde(skip_serializing_if = "is_default")]
    pub rescales_adapters: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub sampling: Sampling,
}

#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Start {
    /// Once all earlier requests have ended.
    #[default]
    Alone,
    /// With the request before it.
    Together,
    /// Once the request before it has its first token.
    Joins,
}

/// Random words. Then, for a recall prompt, a line break and a few of them again, so that the model goes on by copying.
/// Each copied token depends on one earlier place in the cache, which makes a fault at that place loud.
#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Prompt {
    /// Prompts with the same number start with the same words.
    pub text: usize,
    pub length: usize,
    /// The position of the first token that the model is to copy.
    #[serde(skip_serializing_if = "is_default")]
    pub recall_at: Option<usize>,
    #[serde(skip_serializing_if = "is_default")]
    pub edit: Option<Edit>,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
pub enum Edit {
    /// One word is another.
    Replace {
        at: usize,
    },
    Delete {
        at: usize,
        count: usize,
    },
    /// From there on, it has the words of another text.
    Splice {
        at: usize,
        text: usize,
    },
    /// These words come again near the end, with another sequel, which misleads a drafter.
    Repeat {
        at: usize,
        count: usize,
    },
    /// It starts with the request before it and that one's answer, as a second turn does.
    Continue,
}

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

impl Call {
    /// A greedy request with a recall prompt.
    pub fn recall(text: usize, length: usize, recall_at: usize, generate: usize) -> Self {
        Self {
            prompt: Prompt {
                text,
                length,
                recall_at: Some(recall_at),
                edit: None,
            },
            generate,
            ..Self::default()
        }
    }

    /// A request with only random words, whose rows are flat enough to draw from.
    pub fn drawing(text: usize, length: usize, generate: usize, sampling: Sampling) -> Self {
        let mut call = Self::recall(text, length, 0, generate);
        call.prompt.recall_at = None;
        call.sampling = sampling;
        call
    }

    pub fn helper(self) -> Self {
        Self {
            is_helper: true,
            ..self
        }
    }

    pub fn starting(self, start: Start) -> Self {
        Self { start, ..self }
    }

    pub fn edited(mut self, edit: Edit) -> Self {
        self.prompt.edit = Some(edit);
        self
    }

    /// Those of its prompt and its answer.
    pub fn tokens(&self) -> usize {
        self.prompt.length + self.generate
    }
}

impl Scenario {
    pub fn new(plain: Plain, calls: impl IntoIterator<Item = Call>) -> Self {
        Self {
            calls: calls.into_iter().collect(),
            plain,
        }
    }

    /// The groups of requests that are in flight together.
    pub fn waves(&self) -> impl Iterator<Item = &[Call]> {
        self.calls.chunk_by(|_, next| next.start != Start::Alone)
    }

    pub fn concurrency(&self) -> usize {
        self.waves().map(<[Call]>::len).max().unwrap_or(0)
    }

    /// The requests whose rows are compared, with their places.
    pub fn subjects(&self) -> impl Iterator<Item = (usize, &Call)> {
        self.calls.iter().enumerate().filter(|(_, call)| !call.is_helper)
    }

    pub fn longest(&self) -> usize {
        self.calls.iter().map(Call::tokens).max().unwrap_or(0)
    }

    /// The most tokens that are in flight together.
    pub fn largest_wave(&self) -> usize {
        let totals = self.waves().map(|wave| wave.iter().map(Call::tokens).sum());
        totals.max().unwrap_or(0)
    }

    pub fn rescales_adapters(&self) -> bool {
        self.calls.iter().any(|call| call.rescales_adapters)
    }
}
